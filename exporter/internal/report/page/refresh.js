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

// Text that someone is copying stays put, but the verdict and the time never do.
function beingCopied(part) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(part, true) && part.id !== "time" && !part.querySelector("h1");
}

const refreshEvery = 5000;
// A page that has had no answer for this long says so, even while a request is still under way.
const patience = 12000;
let answered = Date.now();
let failed = false;
let title = document.title;
let latestRequest = 0;

function showNotices() {
  const lost = failed || Date.now() - answered > patience;
  document.title = lost ? "no answer · stalewatch" : title;
  document.getElementById("lost").hidden = !lost;
  document.getElementById("lost-time").textContent = document.getElementById("time").textContent;
  document.body.classList.toggle("lost", lost);
  document.getElementById("paused").hidden = lost || !document.querySelector(".paused");
}

async function fetchPage() {
  const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!next.getElementById("time")) throw new Error("the answer is not this page");
  return next;
}

function show(next) {
  const ids = (page) => [...page.querySelectorAll("[data-part]")].map((part) => part.id).join();
  // Another release of stalewatch may have other sections, which swapping would leave out.
  if (ids(next) !== ids(document)) return location.reload();
  for (const part of document.querySelectorAll("[data-part]")) {
    const paused = beingCopied(part);
    part.classList.toggle("paused", paused);
    if (!paused) swap(part, next.getElementById(part.id));
  }
  title = next.title;
  answered = Date.now();
}

async function refresh() {
  const request = ++latestRequest;
  const next = await fetchPage().catch(() => null);
  if (request !== latestRequest) return; // a late answer must not replace a newer one
  failed = !next;
  if (next) show(next);
  showNotices();
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, refreshEvery);
}
setTimeout(keepRefreshing, refreshEvery);
setInterval(() => document.hidden || showNotices(), 1000);
// Browsers hold back the timers of a page that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("selectionchange", () => {
  if (getSelection().isCollapsed && document.querySelector(".paused")) refresh();
});
