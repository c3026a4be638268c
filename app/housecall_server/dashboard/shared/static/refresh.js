// Keeps #refreshed up to date for as long as the server marks it with data-refresh.
// Each answer is the whole state, so a missed one leaves no gap and doubles nothing.

// Lower loads the server; higher makes a quick run look stuck. A costly page gives its own as data-refresh.
const EVERY_MS = 1500;
// After this long without an answer, nothing on the page may look alive.
const PATIENCE_MS = 8000;

const current = () => document.getElementById("refreshed");
let shown = null;

function showLive(live) {
  document.getElementById("not-live").hidden = live;
  document.body.classList.toggle("not-live", !live);
}

// A part with data-unless-in-use has buttons and questions, which must not move or close while they are in use.
function inUse() {
  const [part, selection] = [current(), getSelection()];
  if (!("unlessInUse" in part.dataset)) return false;
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  return selected || part.querySelector(":popover-open, :is(a, button):hover");
}

function twinOf(focused, fresh) {
  if (focused.matches("button")) return [...fresh.querySelectorAll("button")].find((each) => each.isEqualNode(focused));
  const same = (each) => (focused.id ? each.id === focused.id : each.href === focused.href);
  return [...fresh.querySelectorAll("a, [tabindex]")].find(same);
}

function replaceWith(fresh) {
  const old = current();
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const left = old.querySelector(".scroll")?.scrollLeft;
  old.replaceWith(fresh);
  fresh.querySelector(".scroll")?.scrollTo({ left });
  if (focused) twinOf(focused, fresh)?.focus({ preventScroll: true });
  dispatchEvent(new Event("housecall:updated"));
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // Signed out, no longer allowed, or the thing is gone: the page itself says what to do. A reload could repeat a form.
  if (reply.redirected || [403, 404].includes(reply.status)) return location.replace(location.pathname + location.search);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("refreshed");
  if (!fresh) throw new Error(`HTTP ${reply.status}`);
  if (fresh.outerHTML === shown || inUse()) return;
  shown = fresh.outerHTML;
  document.title = page.title;
  replaceWith(fresh);
}

while (current()?.hasAttribute("data-refresh")) {
  await new Promise((resolve) => setTimeout(resolve, current().dataset.refresh || EVERY_MS));
  if (!document.hidden) await refresh().then(() => showLive(true), () => showLive(false));
}
