// A chart's exact values, under the pointer or by the arrow keys.
{
  const readout = document.getElementById("readout"), cursor = document.getElementById("cursor");
  let shown = null;

  const element = (tag, className, ...children) => {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  };
  const frameOf = plot => plot.querySelector(".frame").getBoundingClientRect();
  const hide = () => { readout.hidden = cursor.hidden = true; shown = null; };

  function show(plot, choose) {
    const { places, heads, lines, marks } = JSON.parse(plot.dataset.readout), frame = frameOf(plot);
    const at = Math.max(0, Math.min(places.length - 1, choose(places, frame)));
    const told = marks.filter(([first, last]) => first <= at && at <= last).slice(0, 4);
    readout.replaceChildren(
      element("p", "muted", heads[at]),
      ...lines.map(([look, name, texts]) => element("p", "", element("i", look), name, element("b", "", texts[at]))),
      ...told.map(([, , look, text]) => element("p", "muted", element("i", look), text)),
    );
    readout.hidden = cursor.hidden = false;
    const x = frame.left + places[at] * frame.width, width = readout.offsetWidth;
    const fitsRight = x + width + 16 < document.documentElement.clientWidth, fitsLeft = x - width - 16 > 0;
    const left = fitsRight ? x + 12 : fitsLeft ? x - width - 12 : 8;
    const top = fitsRight || fitsLeft ? frame.top : frame.bottom + 20;
    Object.assign(cursor.style, { left: `${x + scrollX}px`, top: `${frame.top + scrollY}px`, height: `${frame.height}px` });
    Object.assign(readout.style, { left: `${left + scrollX}px`, top: `${top + scrollY}px` });
    shown = { plot, at };
  }

  function point({ target, clientX }) {
    const plot = target.closest?.("[data-readout]");
    if (!plot) return hide();
    show(plot, (places, frame) => {
      const distances = places.map(place => Math.abs(frame.left + place * frame.width - clientX));
      return distances.indexOf(Math.min(...distances));
    });
  }

  addEventListener("pointermove", point);
  addEventListener("pointerdown", point);
  addEventListener("focusout", ({ target }) => target === shown?.plot && hide());
  addEventListener("keydown", event => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (event.key === "Escape") hide();
    if (!step || event.altKey || !event.target.dataset?.readout) return;
    event.preventDefault();
    show(event.target, places => (shown?.plot === event.target ? shown.at : places.length) + step);
  });
}
