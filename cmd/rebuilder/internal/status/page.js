// Fetches the page again every two seconds and swaps its content in. If that fails it says so,
// since a frozen page would look healthy.
"use strict";

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("verdict")) throw new Error("not the status page");
  // Replacing the content would drop the text that someone is about to copy.
  if (!getSelection().isCollapsed && document.title === page.title) return;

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

keepFresh();
