// Lists what makes the page hard to read, or wrong, as it is laid out now.
function faults(scheme) {
  const found = [];
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const rgba = (colour) => {
    canvas.clearRect(0, 0, 1, 1);
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data];
  };
  // Luminance and contrast are as in WCAG 2.
  const luminance = (colour) => {
    const [r, g, b] = colour.map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const background = (element) => {
    if (!element) return [255, 255, 255];
    const colour = rgba(getComputedStyle(element).backgroundColor);
    return colour[3] ? colour : background(element.parentElement);
  };

  if (luminance(background(document.body)) < 0.2 !== (scheme === "dark")) found.push("the page is not " + scheme);
  if (document.documentElement.scrollWidth > innerWidth) found.push("the page scrolls sideways");
  if (performance.getEntriesByType("resource").some((r) => r.name !== location.href)) found.push("the page loads another file");

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode.data.trim();
    const element = texts.currentNode.parentElement;
    if (!text || !element.checkVisibility()) continue;
    const range = document.createRange();
    range.selectNodeContents(texts.currentNode);
    const frame = (element.closest("section") ?? document.body).getBoundingClientRect();
    if (range.getBoundingClientRect().right > frame.right + 1) found.push("runs over the edge: " + text);
    const lines = range.getClientRects().length;
    if (lines > 3 && text.length / lines < 12) found.push(`is squeezed into ${lines} lines: ${text}`);
    const shades = [luminance(rgba(getComputedStyle(element).color)), luminance(background(element))];
    if ((Math.max(...shades) + 0.05) / (Math.min(...shades) + 0.05) < 4.5) found.push("has too little contrast: " + text);
  }

  for (const part of document.querySelectorAll(".bar i")) {
    const bar = part.parentElement.getBoundingClientRect();
    const drawn = (100 * part.getBoundingClientRect().width) / bar.width;
    if (bar.right > innerWidth || Math.abs(drawn - parseFloat(part.style.width)) > 4) found.push(`a share of ${part.style.width} is drawn as ${drawn}%`);
  }
  for (const part of document.querySelectorAll(".bar i, .track i")) {
    const key = part.closest("section").querySelector(".legend i." + part.className);
    if (!key || getComputedStyle(key).background !== getComputedStyle(part).background) found.push("the legend does not show " + part.className);
  }
  return [...new Set(found)];
}
