// Empty, loading and error states, progress, fields and dialogs.
import {html, useEffect, useId, useLayoutEffect, useRef, useState} from "../lib.js";

const SLOW_MS = 1000;

export const Loading = ({children = "Loading"}) => html`<p class="loading" role="status">${children}</p>`;

export const Notice = ({kind = "", id, children}) =>
  html`<p class="notice ${kind}" id=${id} role=${kind === "bad" ? "alert" : "status"}>${children}</p>`;

export const Empty = ({title, children, to, action}) => html`
  <section class="card empty">
    <h2>${title}</h2>
    <p>${children}</p>
    ${to && html`<a class="button primary" href=${to}>${action}</a>`}
  </section>`;

/** Leaving it cancels its `action`. */
export function Dialog({title, action, close, children}) {
  const dialog = useRef();
  function leave() {
    action?.cancel();
    close();
  }
  useEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog ref=${dialog} onClose=${leave} aria-label=${title}>
      <div class="heading"><h2>${title}</h2><button class="quiet" onClick=${leave}>Cancel</button></div>
      ${children}
    </dialog>`;
}

/** Work that takes a while. Without a `total` the bar only moves, and without `cancel` there is no button. */
export const Progress = ({children, done, total, cancel}) => html`
  <div class="progress" role="status">
    <span>${children}</span>${total ? html`<progress key="part" value=${done} max=${total}/>` : html`<progress/>`}
    ${cancel && html`<button type="button" onClick=${cancel}>Cancel</button>`}
  </div>`;

/**
 * For a form or a button that asks the server. `run` takes the work, and `trouble` shows why it failed, unless a `Field`
 * does, or its progress once it has taken a second. Work of several steps calls `job.report(text, done, total)`, which
 * offers Cancel, and stops once `job.cancelled` is true.
 */
export function useAction() {
  const [{job, slow, report, error}, setState] = useState({}), fields = useRef(new Set()).current;
  async function run(work, event) {
    event?.preventDefault();
    const update = news => setState(last => last.job === job ? {...last, ...news} : last);
    const job = {cancelled: false, report: (text, done, total) => update({report: {text, done, total}})};
    const timer = setTimeout(update, SLOW_MS, {slow: true});
    setState({job});
    try {
      await work(job);
      setState({});
    } catch (error) {
      setState({error});
    }
    clearTimeout(timer);
  }
  function cancel() {
    if (job) job.cancelled = true;
    setState(last => ({...last}));
  }
  const progress = slow && html`
    <${Progress} done=${report?.done} total=${report?.total} cancel=${report && !job.cancelled && cancel}>
      ${job.cancelled ? "Cancelling" : report?.text ?? "Working"}
    <//>`;
  const failure = error && !fields.has(error.field) && html`<${Notice} kind="bad">${error.message}<//>`;
  return {run, busy: Boolean(job), trouble: progress || failure, error, fields, cancel, clear: () => setState({})};
}

/** A labelled input, or with `children` a select. It shows an error of the `action` whose `field` is its `name`. */
export function Field({action, name, label, hint, children, ...rest}) {
  const box = useRef(), error = action.error?.field === name && action.error, id = useId();
  useLayoutEffect(() => {
    action.fields.add(name);
    return () => action.fields.delete(name);
  }, [name]);
  useEffect(() => {
    if (error) box.current.querySelector("input, select").focus();
  }, [error]);
  const shared = {id, name, "aria-invalid": Boolean(error), "aria-describedby": `${id}-note`, ...rest};
  return html`
    <div class="field" ref=${box}>
      <label for=${id}>${label}</label>
      ${children ? html`<select ...${shared}>${children}</select>` : html`<input ...${shared}/>`}
      ${error ? html`<small id="${id}-note" class="error" role="alert">${error.message}</small>` : hint && html`<small id="${id}-note">${hint}</small>`}
    </div>`;
}

/** An error that the page finds by itself, for the `Field` of this name. */
export const fieldError = (field, message) => Object.assign(new Error(message), {field});
