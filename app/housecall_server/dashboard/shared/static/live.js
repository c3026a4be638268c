// Keeps a page current: its own address streams the regions that have changed, drawn by the server.
const notice = document.querySelector("[data-live]");
const patience = Number(notice.dataset.live);
// A browser has few connections to one server, so a tab that stays hidden closes its stream.
const HIDDEN_MS = 10000;
let source, watchdog, retry, parting, finished;
let failures = 0;

// Changes only what differs, so that focus, a selection and what is being typed all survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) || (old.dateTime && old.dateTime === fresh.dateTime)) return;
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    const alike = place?.nodeName === node.nodeName && !place.id ? place : null;
    const kept = node.id ? [...old.children].find((child) => child.id === node.id) : alike;
    // Spacing between rows is dropped, and not stepped over: moving a row would take its focus away.
    while (kept && place !== kept && !place.id) place = [place.nextSibling, place.remove()][0];
    if (kept) morph(kept, node);
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
  while (place) place = [place.nextSibling, place.remove()][0];
}

function showLost(lost) {
  notice.hidden = !lost;
  document.body.toggleAttribute("data-lost", lost);
}

function disconnect() {
  source?.close();
  source = null;
  clearTimeout(watchdog);
  clearTimeout(retry);
}

function reconnect(surelyLost) {
  disconnect();
  // The first dropped connection is reopened silently.
  if (surelyLost || failures > 0) showLost(true);
  retry = setTimeout(connect, Math.min(250 * 2 ** failures++, 4000));
}

// A server that hangs, or a network that is cut, closes nothing.
function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => reconnect(true), patience);
}

function update(event) {
  const { regions, final } = JSON.parse(event.data);
  const template = document.createElement("template");
  for (const html of regions) {
    template.innerHTML = html;
    const fresh = template.content.firstElementChild;
    morph(document.getElementById(fresh.id), fresh);
  }
  failures = 0;
  finished = final;
  showLost(false);
  document.body.dataset.following = !final;
  if (regions.length) dispatchEvent(new Event("housecall:updated"));
  if (final) disconnect();
  else expectNews();
}

function connect() {
  if (source || finished) return;
  clearTimeout(retry);
  source = new EventSource(location.href);
  source.addEventListener("regions", update);
  source.addEventListener("reload", () => location.reload());
  source.addEventListener("error", () => reconnect(false));
  expectNews();
}

function followVisibility() {
  clearTimeout(parting);
  if (document.hidden) parting = setTimeout(disconnect, HIDDEN_MS);
  else connect();
}

document.addEventListener("visibilitychange", followVisibility);
addEventListener("pagehide", disconnect);
addEventListener("pageshow", connect);
connect();
followVisibility();
