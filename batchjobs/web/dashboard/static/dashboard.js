// Signs in, presses the API's buttons, and keeps the page up to date. The server draws everything.
"use strict";

const home = document.documentElement.dataset.home;
const proofKey = `batchjobs-proof ${home}`;
const byId = (id) => document.getElementById(id);

let toastTimer;
function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 8000);
}

// Signing in

async function signIn(token) {
  const request = { method: "POST", headers: { Authorization: `Bearer ${token.trim()}` } };
  const response = await fetch(`${home}session`, request).catch(() => null);
  if (response?.status === 401 || response?.status === 403) return toast("That is not the token.");
  if (!response?.ok) return toast("The scheduler does not answer.");
  localStorage.setItem(proofKey, (await response.json()).proof);
  location.reload();
}

function signInByLink() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname + location.search);
  signIn(decodeURIComponent(token));
}

async function signOut() {
  await fetch(`${home}session`, { method: "DELETE" });
  localStorage.removeItem(proofKey);
  location.reload();
}

// Acting

async function press(button) {
  const { post, confirm: question, follow } = button.dataset;
  if (question && !confirm(question)) return;
  button.disabled = true;
  try {
    const headers = { "X-Batchjobs-Proof": localStorage.getItem(proofKey) ?? "" };
    const response = await fetch(post, { method: "POST", headers });
    if (response.status === 403) return await signOut(); // the proof is lost
    if (!response.ok) toast((await response.json()).detail);
    else if (follow !== undefined) return location.assign(`${home}runs/${(await response.json()).id}`);
    await refresh();
  } catch {
    toast("The scheduler does not answer.");
  } finally {
    button.disabled = false;
  }
}

// Staying live. The page is changed in place, so that focus, selection and open parts survive.

const USERS_OWN = new Set(["open", "disabled"]);
// A button is known by what it does, so that one under the pointer never turns into another.
const identity = (node) =>
  `${node.nodeName} ${node.id || node.dataset?.key || node.dataset?.post || ""}`;

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.attributes) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (USERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = new Map();
  for (const child of old.childNodes) {
    spare.set(identity(child), [...(spare.get(identity(child)) ?? []), child]);
  }
  const children = [...fresh.childNodes].map((wanted) => {
    const child = spare.get(identity(wanted))?.shift();
    if (child) morph(child, wanted);
    return child ?? wanted;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  // Text is put around the elements, since an element that is moved loses the focus.
  let next = old.firstElementChild;
  for (const child of children.filter((each) => each.attributes)) {
    if (child === next) next = next.nextElementSibling;
    else old.insertBefore(child, next);
  }
  children.reduceRight((after, child) => {
    const inPlace = child.attributes || (child.parentNode === old && child.nextSibling === after);
    if (!inPlace) old.insertBefore(child, after);
    return child;
  }, null);
}

function showLink(isUp) {
  document.body.classList.toggle("stale", !isUp);
  byId("link").className = `state ${isUp ? "succeeded" : "failed"}`;
  byId("link").textContent = isUp ? "Live" : "Offline";
}

let newest = 0;
async function refresh() {
  const turn = ++newest;
  try {
    const request = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(10_000) };
    const response = await fetch(location.href, request);
    if (response.status === 401) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== newest) return;
    morph(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    showLink(true);
  } catch {
    showLink(false);
  }
}

async function stayLive(delay) {
  await new Promise((resolve) => setTimeout(resolve, delay));
  const began = performance.now();
  if (!document.hidden) await refresh();
  // The server shares its process with the jobs, so a slow page is asked for less often.
  stayLive(Math.min(15_000, Math.max(1000, 15 * (performance.now() - began))));
}

let searchTimer;
function search(form) {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  clearTimeout(searchTimer);
  searchTimer = setTimeout(refresh, 200);
}

signInByLink();
addEventListener("hashchange", signInByLink);
if (byId("sign-in")) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(byId("token").value);
  });
} else {
  byId("sign-out").addEventListener("click", signOut);
  addEventListener("click", ({ target }) => target.dataset.post && press(target));
  addEventListener("input", ({ target }) => target.form?.hasAttribute("data-live") && search(target.form));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  stayLive(500);
}
