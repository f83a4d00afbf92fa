// Lists what is clipped, too small, overlapping or unlabelled on a page.
() => {
  const faults = [], width = document.documentElement.clientWidth;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange(), parent = node.parentElement;
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect(), cell = parent.closest("td, th");
    if (!node.data.trim() || !box.width) continue;
    const right = cell ? Math.min(cell.getBoundingClientRect().right, width) : width;
    if (box.left < -1 || box.right > right + 1) faults.push("clipped: " + node.data);
    if (cell && box.height > 2 * box.width && node.data.length > 30) faults.push("squeezed: " + node.data);
    const scale = parent.getScreenCTM ? parent.getScreenCTM().d : 1;
    if (parseFloat(getComputedStyle(parent).fontSize) * scale < 10) faults.push("small: " + node.data);
  }
  for (const figure of document.querySelectorAll("figure")) {
    const name = figure.querySelector("figcaption").textContent;
    for (const part of [".unit", ".legend span", ".bars b, .tip title"])
      if (!figure.querySelector(part)) faults.push(`no ${part}: ${name}`);
  }
  for (const plot of document.querySelectorAll(".plot")) {
    const boxes = [...plot.querySelectorAll("text")].map(text => text.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    if (boxes.some((a, i) => boxes.slice(0, i).some(b => meet(a, b)))) faults.push("overlap: " + plot.firstChild.ariaLabel);
    if (plot.querySelectorAll("text[text-anchor=end]").length < 2) faults.push("no scale: " + plot.firstChild.ariaLabel);
  }
  return faults;
}
