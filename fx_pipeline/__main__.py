"""`python -m fx_pipeline` is the `fx-pipeline` command."""

from fx_pipeline.cli import main

if __name__ == "__main__":
    main(prog_name="fx-pipeline")
