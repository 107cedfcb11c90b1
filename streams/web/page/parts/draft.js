// A camera's unsaved changes to its regions. A draft holds only what was changed, by each region's key, so the rest stays live.
import {useState} from "../lib.js";
import {cropOf} from "./geometry.js";

const drafts = new Map(); // each camera's steps, which outlast a visit to another screen
let serial = 0;

addEventListener("beforeunload", event => {
  if ([...drafts.values()].some(steps => steps.at(-1)?.draft.size)) event.preventDefault();
});

export const NEW_MODEL = "new:";
export const newKey = () => `drawn:${++serial}`;
export const savedKey = id => `saved:${id}`;
export const namesIn = typed => [...new Set(typed.split(",").map(name => name.trim()).filter(Boolean))];

/** Changes with the same `run`, such as the letters of a name, are one step to take back. */
export function useDraft(camera) {
  const steps = drafts.get(camera.name) ?? [], [, redraw] = useState();
  const keep = next => redraw(drafts.set(camera.name, next).get(camera.name));
  return {
    draft: steps.at(-1)?.draft ?? new Map(),
    set: (draft, run) => keep([...run && run === steps.at(-1)?.run ? steps.slice(0, -1) : steps, {draft, run}]),
    back: steps.length > 0 && (() => keep(steps.slice(0, -1))),
    clear: () => keep([]),
  };
}

/** The saved regions as the draft changes them, and then its new ones. Only a saved one has an `id`. */
export function regionsOf(camera, draft) {
  const saved = camera.regions.filter(({name}) => name).map(({name, title, box, model, revision, classes, descriptions}) => (
    {key: savedKey(name), id: name, title, box, model, revision, declared: classes, descriptions, ...draft.get(savedKey(name)), unsaved: draft.has(savedKey(name))}
  ));
  return [...saved, ...[...draft].filter(([, {id}]) => !id).map(([key, fields]) => ({key, ...fields, unsaved: true}))];
}

/** Each of `changes` is a region and its new fields. A saved one keeps the revision that its first change began from. */
export function changed(draft, changes) {
  const next = new Map(draft);
  for (const [{key, id, revision}, fields] of changes) next.set(key, {id, revision, ...draft.get(key), ...fields});
  return next;
}

export const without = (draft, keys) => new Map([...draft].filter(([key]) => !keys.includes(key)));

/** New regions like these, with these boxes, and with the next free numbers in their names. */
export function copies(originals, boxes, regions) {
  const taken = new Set(regions.map(({title}) => title));
  return originals.map(({id, like = id, title: last, model, classes, descriptions}, index) => {
    const [, stem, digits] = last.match(/^(.*?)(\d{1,9})$/) ?? [null, `${last} `, "1"];
    let number = Number(digits), title;
    do title = stem + String(++number).padStart(digits.length, "0"); while (taken.has(title));
    taken.add(title);
    return [{key: newKey()}, {title, box: boxes[index], model, classes, descriptions, like}];
  });
}

/** For the server, in the draft's order. A copy that keeps its original's model takes its other settings too. */
export const changesOf = (camera, draft) => [...draft.values()].map(({id, revision, title, box, model, classes, descriptions, like}) => ({
  do: id ? "change-region" : "add-region", camera: camera.name, region: id, revision, name: title?.trim(), crop: box && cropOf(box), model,
  like: camera.regions.find(region => region.name === like && region.model === model)?.name,
  classes: classes?.trim() ? namesIn(classes) : undefined, descriptions,
}));
