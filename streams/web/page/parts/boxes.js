// Drawing, moving and resizing boxes on the live picture, by pointer or by keyboard.
import {html, useRef, useState} from "../lib.js";
import {boxStyle, Live} from "./live.js";

const SMALLEST = 0.01, STEP = 0.005;
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

const within = (value, low, high) => Math.min(Math.max(value, low), high);
const moved = ([x, y, w, h], dx, dy) => [within(x + dx, 0, 1 - w), within(y + dy, 0, 1 - h), w, h];
const resized = ([x, y, w, h], dx, dy) => [x, y, within(w + dx, SMALLEST, 1 - x), within(h + dy, SMALLEST, 1 - y)];
const spanning = ([x, y], dx, dy) => [Math.min(x, x + dx), Math.min(y, y + dy), Math.abs(dx), Math.abs(dy)];

function pointOf(event) {
  const {left, top, width, height} = event.currentTarget.closest("figure").getBoundingClientRect();
  return [within((event.clientX - left) / width, 0, 1), within((event.clientY - top) / height, 0, 1)];
}

export function Boxes({camera, regions, selected, select, add, change, remove}) {
  const drag = useRef(), [drawing, setDrawing] = useState();
  const begin = (region, shape) => event => {
    if (event.button) return;
    event.stopPropagation();
    event.currentTarget.closest("figure").setPointerCapture(event.pointerId);
    drag.current = {region, shape, from: pointOf(event)};
    if (region) select(region.key);
  };
  function move(event) {
    if (!drag.current) return;
    const {region, shape, from} = drag.current, [x, y] = pointOf(event);
    const box = drag.current.box = shape(region?.box ?? from, x - from[0], y - from[1]);
    if (region) change(region.key, {box, moved: true});
    else setDrawing(box);
  }
  function end(event) {
    const {region, box} = drag.current ?? {};
    if (!region && box && Math.min(box[2], box[3]) > SMALLEST && event.type === "pointerup") add(box);
    drag.current = null;
    setDrawing();
  }
  const pressed = region => event => {
    const [dx, dy] = ARROWS[event.key] ?? [];
    if (event.key === "Delete") remove(region.key);
    if (dx === undefined) return;
    event.preventDefault();
    change(region.key, {box: (event.shiftKey ? resized : moved)(region.box, STEP * dx, STEP * dy), moved: true});
  };
  return html`
    <${Live} camera=${camera} class="drawable" onPointerDown=${begin(null, spanning)} onPointerMove=${move}
      onPointerUp=${end} onPointerCancel=${end}>
      ${regions.map(region => region.box && html`
        <button key=${region.key} class="box editable" style=${boxStyle(region.box)} aria-pressed=${region.key === selected}
          aria-label="${region.name}: arrows move it, and with Shift resize it" onFocus=${() => select(region.key)}
          onPointerDown=${begin(region, moved)} onKeyDown=${pressed(region)}>
          <span>${region.name}</span><i onPointerDown=${begin(region, resized)}></i>
        </button>`)}
      ${drawing && html`<div class="box editable" style=${boxStyle(drawing)}></div>`}
    <//>`;
}
