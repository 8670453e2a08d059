// What a phone lacks: uPlot follows only the mouse, and scroll bars are hidden.

const LEAST_DRAG = 12; // pixels; less is a tap

let drag = null;

function dragTo({ clientX }, finished) {
  const box = drag.plot.over.getBoundingClientRect();
  const [from, to] = [drag.clientX, clientX].map((x) => Math.min(Math.max(x - box.left, 0), box.width));
  const width = Math.abs(to - from) < LEAST_DRAG ? 0 : Math.abs(to - from);
  drag.plot.setSelect({ left: Math.min(from, to), width, top: 0, height: box.height }, finished);
  if (finished) drag = null;
}

addEventListener("pointerdown", ({ pointerType, target, clientX }) => {
  const plot = charts.get(target.closest(".u-over")?.closest(".chart").id)?.plot;
  drag = pointerType === "touch" && plot?.hooks.setSelect ? { plot, clientX } : null;
});
addEventListener("pointermove", (event) => drag && dragTo(event, false));
addEventListener("pointerup", (event) => drag && dragTo(event, true));
addEventListener("pointercancel", () => drag && dragTo(drag, true)); // the page scrolls instead

function markCutLists() {
  for (const list of document.querySelectorAll(".scroll, #firing")) {
    list.classList.toggle("more-beside", list.scrollWidth > list.clientWidth + 1);
    list.classList.toggle("more-below", list.scrollHeight - list.scrollTop > list.clientHeight + 2);
  }
}

for (const type of ["scroll", "toggle", "resize"]) addEventListener(type, markCutLists, { capture: true });
