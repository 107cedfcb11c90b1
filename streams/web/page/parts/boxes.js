// Drawing, selecting, moving and resizing boxes on the live picture, by mouse, finger or keyboard.
import {html, useRef, useState} from "../lib.js";
import {holdsCentre, moved, resized, SMALLEST, spanning, within} from "./geometry.js";
import {boxStyle, Live} from "./live.js";

const STEP = 0.005, SLACK_PX = 5; // a press that moves less is a tap
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

export const addsToSelection = event => event.shiftKey || event.ctrlKey || event.metaKey;

function pointOf(event) {
  const {left, top, width, height} = event.currentTarget.closest("figure").getBoundingClientRect();
  return [within((event.clientX - left) / width, 0, 1), within((event.clientY - top) / height, 0, 1)];
}

/** The new boxes of these regions, by key. */
function reshaped(regions, resizing, dx, dy) {
  const old = regions.map(({box}) => box), boxes = resizing ? old.map(box => resized(box, dx, dy)) : moved(old, dx, dy);
  return new Map(regions.map(({key}, index) => [key, boxes[index]]));
}

/**
 * With `several`, a tap adds to the selection and a drag beside it selects. `arrange` gives the regions as they would be with
 * some new boxes, and `place` makes that so.
 */
export function Boxes({camera, regions, selected, several, select, choose, add, arrange, place}) {
  const press = useRef(), [{frame, boxes}, setDrag] = useState({});
  const along = region => selected.includes(region.key) ? regions.filter(({key, box}) => box && selected.includes(key)) : [region];
  const begin = (region, resizing) => event => {
    if (event.button || !event.isPrimary) return;
    event.stopPropagation();
    event.currentTarget.closest("figure").setPointerCapture(event.pointerId);
    const adding = several || addsToSelection(event), held = region && (!adding || selected.includes(region.key)) && along(region);
    press.current = {region, resizing, adding, held, from: pointOf(event), x: event.clientX, y: event.clientY};
  };
  function move(event) {
    const {current} = press;
    if (!current || !event.isPrimary) return;
    if (!current.drag && Math.hypot(event.clientX - current.x, event.clientY - current.y) < SLACK_PX) return;
    const [dx, dy] = pointOf(event).map((share, axis) => share - current.from[axis]);
    setDrag(current.drag = current.held ? {boxes: reshaped(current.held, current.resizing, dx, dy)} : {frame: spanning(current.from, dx, dy)});
  }
  function end(event) {
    if (!press.current || !event.isPrimary) return;
    const {region, adding, drag} = press.current;
    press.current = null;
    setDrag({});
    if (event.type === "pointercancel") return;
    if (!drag) region ? choose(region.key, adding) : adding || select([]);
    else if (drag.boxes) place(drag.boxes);
    else if (adding) select([...new Set([...selected, ...regions.filter(({box}) => box && holdsCentre(drag.frame, box)).map(({key}) => key)])]);
    else if (Math.min(...drag.frame.slice(2)) > SMALLEST) add(drag.frame);
  }
  // Or a quick drag would count as a flick, and the browser would swallow the next tap to stop it.
  const touched = event => press.current?.drag && event.cancelable && event.preventDefault();
  const pressed = region => event => {
    if (event.key === "Enter" || event.key === " ") choose(region.key, several || addsToSelection(event));
    else if (event.key in ARROWS) place(reshaped(along(region), event.shiftKey, ...ARROWS[event.key].map(way => STEP * way)));
    else return;
    event.preventDefault();
  };
  return html`
    <${Live} camera=${camera} class="drawable" onPointerDown=${begin()} onPointerMove=${move} onPointerUp=${end} onPointerCancel=${end}
      onTouchMove=${touched}>
      ${(boxes ? arrange(boxes) : regions).map(region => region.box && html`
        <button key=${region.key} class="box editable ${region.unsaved ? "unsaved" : ""}" style=${boxStyle(region.box)}
          aria-pressed=${selected.includes(region.key)} aria-label="${region.title}: arrows move it, and with Shift resize it"
          onPointerDown=${begin(region)} onKeyDown=${pressed(region)}>
          <span>${region.title}</span>${selected.length === 1 && html`<i onPointerDown=${begin(region, true)}></i>`}
        </button>`)}
      ${frame && html`<div class="box editable unsaved" style=${boxStyle(frame)}></div>`}
    <//>`;
}
