// Runs in a report's page, and lists what is clipped or overlaps.
/** @returns {string[]} */
export default function faults() {
  const found = [];
  /** @type {{words: string, box: DOMRect}[]} */
  const lines = [];
  const width = document.documentElement.clientWidth;
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node = texts.nextNode(); node; node = texts.nextNode()) {
    const words = (node.textContent ?? "").trim().slice(0, 40);
    const range = document.createRange();
    range.selectNodeContents(node);
    const frame = node.parentElement?.closest("td, th, svg, body")?.getBoundingClientRect();
    for (const box of words && frame ? range.getClientRects() : []) {
      if (frame && (box.left < frame.left - 1 || box.right > Math.min(frame.right, width) + 1 || box.bottom > frame.bottom + 2)) {
        found.push(`clipped: ${words}`);
      }
      lines.push({ words, box });
    }
  }
  lines.sort((one, other) => one.box.top - other.box.top);
  lines.forEach(({ words, box }, index) => {
    for (let next = index + 1; next < lines.length && lines[next].box.top < box.bottom - 3; next++) {
      if (Math.min(box.right, lines[next].box.right) - Math.max(box.left, lines[next].box.left) > 1) {
        found.push(`overlap: ${words} and ${lines[next].words}`);
      }
    }
  });
  return document.documentElement.scrollWidth > width ? [...found, "the page scrolls sideways"] : found;
}
