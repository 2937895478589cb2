// Fetches the page again every two seconds and swaps its content in. A frozen page would look
// healthy, so it says when that fails, and withdraws a verdict that has grown too old.
"use strict";

// By the wall clock, which also runs while the machine sleeps.
let validUntil = Infinity;

function noteValidity(page) {
  validUntil = Date.now() + Number(page.getElementById("verdict").dataset.left ?? Infinity);
}

function withdrawIfOld() {
  const verdict = document.querySelector("#verdict.trusted");
  if (!verdict || Date.now() <= validUntil) return;
  verdict.className = "unknown";
  verdict.querySelector("path").setAttribute("d", "M20 11v11M20 29v0");
  verdict.querySelector("h1").textContent = "The cache cannot be checked";
  verdict.querySelector("p").textContent = "The last answer is too old to go by, and no new one has come.";
  document.querySelector("main").classList.add("withdrawn");
  document.title = "No recent answer · rebuilder";
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(25000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("verdict")) throw new Error("not the status page");
  noteValidity(page);
  // Replacing the content would drop the text that someone is about to copy.
  const paused = !getSelection().isCollapsed && document.title === page.title;
  document.getElementById("paused").hidden = !paused;
  if (paused) return;

  const scrolled = Array.from(document.querySelectorAll(".scroll"), (box) => box.scrollLeft);
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
  document.title = page.title;
}

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    const lost = await refresh().then(() => false, () => true);
    document.getElementById("lost").hidden = !lost;
    if (lost) document.title = "Not answering · rebuilder";
  }
}

noteValidity(document);
setInterval(withdrawIfOld, 100);
document.addEventListener("visibilitychange", withdrawIfOld);
keepFresh();
