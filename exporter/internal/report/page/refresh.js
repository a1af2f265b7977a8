// Fetches the page again every few seconds, and swaps the parts that changed.
const focusable = "a, summary";
// A summary may hold a count that changes, so digits are no part of its name.
const nameOf = (details) => details.id || details.firstElementChild.textContent.replace(/\d/g, "");

function swap(part, next) {
  const opened = new Map([...part.querySelectorAll("details")].map((d) => [nameOf(d), d.open]));
  for (const details of next.querySelectorAll("details")) {
    details.open = opened.get(nameOf(details)) ?? details.open;
  }
  if (part.innerHTML === next.innerHTML) return;
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  part.replaceChildren(...next.childNodes);
  part.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
}

// Text that someone is copying stays put, but the verdict never does.
function beingCopied(part) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(part, true) && !part.querySelector("h1");
}

async function refresh() {
  let lost = false;
  try {
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-part]")) {
      if (!beingCopied(part)) swap(part, next.getElementById(part.id));
    }
    document.title = next.title;
  } catch {
    // No answer, or one that is not this page.
    lost = true;
    document.title = "no answer · stalewatch";
  }
  document.getElementById("lost").hidden = !lost;
  document.body.classList.toggle("lost", lost);
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, 5000);
}
setTimeout(keepRefreshing, 5000);
// Browsers hold back the timers of a page that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
