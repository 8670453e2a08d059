// Keeps the fleet's page current. It stands alone, and shares no scope with the task's page.
"use strict";

const REFRESH_MS = 5000;
const OVERDUE_MS = 10000;
const PATIENCE_MS = 60000;

async function refresh() {
  const silence = document.getElementById("silence");
  const overdue = setTimeout(() => (silence.hidden = false), OVERDUE_MS);
  try {
    const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const id of ["tasks", "tally", "title"]) update(document.getElementById(id), fresh.getElementById(id));
    document.title = fresh.title;
    silence.hidden = true;
  } catch {
    silence.hidden = false; // an error's page lacks those parts, so it ends here too
  }
  clearTimeout(overdue);
  setTimeout(refresh, REFRESH_MS);
}

// The link that had the focus keeps it, for a reader who moves by keyboard.
function update(shown, fresh) {
  if (shown.innerHTML === fresh.innerHTML) return;
  const focused = shown.contains(document.activeElement) && document.activeElement.href;
  shown.replaceChildren(...fresh.childNodes);
  [...shown.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

setTimeout(refresh, REFRESH_MS);
