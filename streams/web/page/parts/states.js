// Empty, loading and error states, and dialogs.
import {html, useEffect, useRef, useState} from "../lib.js";

export const Loading = ({children = "Loading"}) => html`<p class="loading" role="status">${children}</p>`;

export const Notice = ({kind = "", id, children}) =>
  html`<p class="notice ${kind}" id=${id} role=${kind === "bad" ? "alert" : "status"}>${children}</p>`;

export const Empty = ({title, children, to, action}) => html`
  <section class="card empty">
    <h2>${title}</h2>
    <p>${children}</p>
    ${to && html`<a class="button primary" href=${to}>${action}</a>`}
  </section>`;

export function Dialog({title, close, children}) {
  const dialog = useRef();
  useEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog ref=${dialog} onClose=${close} aria-label=${title}>
      <div class="heading"><h2>${title}</h2><button class="quiet" onClick=${close}>Cancel</button></div>
      ${children}
    </dialog>`;
}

/** For a form or a button that asks the server: `run` takes the work, and `trouble` shows why it failed. */
export function useAction() {
  const [{busy, error}, setState] = useState({});
  async function run(work, event) {
    event?.preventDefault();
    setState({busy: true});
    try {
      await work();
      setState({});
    } catch (failure) {
      setState({error: failure.message});
    }
  }
  return {run, busy, trouble: error && html`<${Notice} kind="bad">${error}<//>`};
}
