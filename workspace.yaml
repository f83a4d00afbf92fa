load_from:
  - python_module:
      module_name: fx_pipeline.definitions
      attribute: defs
      location_name: fx_pipeline
