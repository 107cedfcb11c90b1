// Groups of pictures, and selecting among them by mouse, finger or keys.
import {pictureOf} from "../api.js";
import {html, useEffect, useLayoutEffect, useRef, useState} from "../lib.js";
import {when} from "../words.js";

const PAGE = 48; // pictures of a group, at first
const allTiles = () => [...document.querySelectorAll(".group .tile")];

/** Hears plain keys, unless they are typed into a field or meant for a dialog that `box` is not in. */
export function useKeys(pressed, box) {
  useLayoutEffect(() => { // before the next paint, or a quick key would meet the selection from before
    function heard(event) {
      const dialog = document.querySelector("dialog[open]"), covered = dialog && !dialog.contains(box?.current ?? null);
      if (!(covered || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select"))) pressed(event);
    }
    addEventListener("keydown", heard);
    return () => removeEventListener("keydown", heard);
  });
}

/** The selected `ids`. They are let go of when the `scope` changes. */
export function useSelection(scope) {
  const [ids, setIds] = useState([]), place = useRef(), clear = () => setIds([]);
  useLayoutEffect(clear, [scope]);
  useEffect(() => {
    const tiles = allTiles(), lost = document.activeElement === document.body || document.activeElement.disabled;
    if (!ids.length && place.current >= 0 && lost) (tiles[place.current] ?? tiles.at(-1))?.focus({preventScroll: true});
    place.current = undefined;
  }, [ids]);
  return {
    ids,
    clear,
    mark: (some, on) => setIds(last => on ? [...new Set([...last, ...some])] : last.filter(id => !some.includes(id))),
    /** Once the work is done, the keys go on from the picture that has taken the place of the first selected one. */
    async actOn(work) {
      const first = allTiles().findIndex(tile => tile.matches("[aria-pressed=true]"));
      await work();
      place.current = first;
      setIds(last => last.filter(id => !ids.includes(id)));
    },
  };
}

/** The tile that an arrow leads to, in whichever group. */
function neighbour(tile, key) {
  const tiles = allTiles(), index = tiles.indexOf(tile), box = one => one.getBoundingClientRect();
  const onward = {ArrowRight: tiles.slice(index + 1), ArrowDown: tiles.slice(index + 1), ArrowLeft: tiles.slice(0, index).reverse(), ArrowUp: tiles.slice(0, index).reverse()}[key] ?? [];
  if (["ArrowLeft", "ArrowRight"].includes(key)) return onward[0];
  const beyond = onward.filter(one => box(one).top !== box(tile).top), aside = one => Math.abs(box(one).left - box(tile).left);
  return beyond.filter(one => box(one).top === box(beyond[0]).top).sort((a, b) => aside(a) - aside(b))[0];
}

/** A picture may have a `note`, which is shown under it. The `children` are further buttons. */
export function Group({model, name, title = name, hint, pictures, selection, children}) {
  const [room, setRoom] = useState(PAGE), anchor = useRef(), shown = pictures.slice(0, room), ids = shown.map(({id}) => id);
  const selected = new Set(selection.ids), all = ids.every(id => selected.has(id)), present = useRef([]);
  // What has left the screen is not acted on.
  useLayoutEffect(() => {
    const gone = present.current.filter(id => selected.has(id) && !ids.includes(id));
    if (gone.length) selection.mark(gone, false);
    present.current = ids;
  });
  useLayoutEffect(() => () => selection.mark(present.current, false), []);
  function clicked(event, index) {
    const from = event.shiftKey && ids.includes(anchor.current) ? ids.indexOf(anchor.current) : index;
    selection.mark(ids.slice(Math.min(from, index), Math.max(from, index) + 1), !selected.has(ids[index]));
    anchor.current = ids[index];
  }
  function pressed(event) {
    const next = neighbour(event.target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
    if (event.shiftKey) selection.mark([event.target.dataset.id, next.dataset.id], true);
  }
  return html`
    <section class="card group" aria-label=${name}>
      <div class="heading">
        <h2>${title}</h2><span class="muted">${hint}</span>
        <div class="row">
          ${children}
          <button class="quiet" onClick=${() => selection.mark(ids, !all)}>${all ? "Select none" : shown.length < pictures.length ? `Select these ${shown.length}` : "Select all"}</button>
        </div>
      </div>
      <div class="tiles" onKeyDown=${pressed}>${shown.map(({id, time, note}, index) => html`
        <button key=${id} class="tile ${note ? "suspect" : ""}" data-id=${id} aria-pressed=${selected.has(id)} title=${when(time)}
          tabindex=${index ? -1 : 0} onClick=${event => clicked(event, index)}>
          <img src=${pictureOf(model, id, 256)} alt="A picture from ${when(time)}" loading="lazy"/>${note}
        </button>`)}
      </div>
      ${shown.length < pictures.length && html`<button class="quiet" onClick=${() => setRoom(room + PAGE)}>Show more</button>`}
    </section>`;
}
