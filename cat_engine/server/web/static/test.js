// The forms work without this script. It runs the clocks, saves each choice as it is made, and
// sends a form again until the service has it. The service alone decides what happens next.
"use strict";

const UNSENT = `unsent ${location.pathname}`;
const RETRY_MS = 1000;
const DOUBLE_CLICK_MS = 300;
const PATIENCE_MS = 10000;
const WARNINGS = new Map([[300, "5 minutes"], [60, "1 minute"], [10, "10 seconds"]]);

const $ = (selector, root = document) => root.querySelector(selector);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let waiting = null; // The next request: a form's fields, or "" to ask where the test stands.
let sending = false;
let confirmed = false; // A button has been pressed, and the page that it leads to is not here yet.
let shownAt = 0;
let clocks = [];

// Keeps a form that is not yet saved through a reload. A browser may refuse the storage.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function send(form, step) {
  const fields = new URLSearchParams(new FormData(form));
  fields.set("step", step);
  waiting = fields.toString();
  withStorage((storage) => storage.setItem(UNSENT, waiting));
  work();
}

function ask() {
  if (sending) return;
  waiting = "";
  work();
}

// One request at a time, so that an earlier choice cannot overtake a later one.
async function work() {
  if (sending) return;
  sending = true;
  while (waiting !== null) {
    const body = waiting;
    waiting = null;
    const html = await request(body);
    say($("#connection"), html === null ? trouble(body) : "");
    if (html === null) {
      waiting ??= body;
      await pause(RETRY_MS);
    } else if (waiting === null) {
      withStorage((storage) => storage.removeItem(UNSENT));
      if (html) show(new DOMParser().parseFromString(html, "text/html"), new URLSearchParams(body));
    }
  }
  sending = false;
}

// The page's HTML, "" if a draft was saved and the page stands, or null to try again.
async function request(body) {
  const options = { headers: { "X-Page": "1" }, signal: AbortSignal.timeout?.(PATIENCE_MS) };
  try {
    const reply = await fetch(location.href, body ? { ...options, method: "POST", body } : options);
    // A proxy, or a network's sign-in page, may answer in the service's place.
    return reply.headers.has("X-Page") && reply.status < 500 ? await reply.text() : null;
  } catch {
    return null;
  }
}

function trouble(body) {
  const what = body ? "Keep this page open, and your work will be sent" : "It will carry on";
  return `The test cannot be reached. ${what} as soon as the connection is back.`;
}

function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function show(next, sent) {
  $("#bar").replaceWith($("#bar", next));
  const stays = $("main").dataset.page === $("main", next).dataset.page;
  const pressed = sent.has("redraw") || (sent.get("step") ?? "draft") !== "draft";
  const changedElsewhere = $("#untouched") && $("#untouched").value !== $("#untouched", next)?.value;
  if (stays && !pressed && !changedElsewhere) {
    updateNavigator(next);
  } else {
    const focused = stays && document.activeElement.id;
    $("main").replaceWith($("main", next));
    document.title = next.title;
    [confirmed, shownAt] = [false, performance.now()];
    say($("#warning"), "");
    if (!stays) scrollTo(0, 0);
    ($(".problem") ?? document.getElementById(focused) ?? $("[data-start]") ?? $("h1")).focus();
  }
  arrive();
}

// In place, so that neither the focus nor a click under way is lost.
function updateNavigator(next) {
  const fresh = next.querySelectorAll("nav button");
  document.querySelectorAll("nav button").forEach((button, place) => {
    button.className = fresh[place].className;
    button.setAttribute("aria-label", fresh[place].getAttribute("aria-label"));
  });
  $("nav p")?.replaceWith($("nav p", next));
}

function arrive() {
  // There is one entry in the history, so Back cannot show an earlier question.
  history.replaceState(null, "", location.pathname + ($("main").dataset.query ?? ""));
  clocks = [...document.querySelectorAll("[data-seconds]")].map((element) => {
    const left = Number(element.dataset.seconds);
    return { element, left, end: performance.now() + 1000 * left };
  });
}

function tick() {
  for (const clock of clocks) {
    const left = Math.max(Math.ceil((clock.end - performance.now()) / 1000), 0);
    const [hours, minutes] = [Math.floor(left / 3600), Math.floor(left / 60) % 60];
    const two = (number) => String(number).padStart(2, "0");
    say($("b", clock.element), `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(left % 60)}`);
    clock.element.classList.toggle("low", left <= Number(clock.element.dataset.low));
    for (const [seconds, words] of WARNINGS) {
      if (left <= seconds && seconds < clock.left - 0.5) {
        say($("#warning"), `${words} left for the ${clock.element.dataset.name}.`);
      }
    }
    clock.left = left;
    if (left === 0) ask();
  }
}

document.addEventListener("submit", (event) => {
  if (!event.submitter) return; // An old browser sends the form itself.
  event.preventDefault();
  if (confirmed) return;
  send(event.target, event.submitter.value);
  confirmed = true;
  event.target.setAttribute("aria-busy", "true");
});

// What is on show must stay what was sent.
for (const type of ["click", "beforeinput"]) {
  document.addEventListener(type, (event) => {
    if (confirmed && event.target.name === "reply") event.preventDefault();
  });
}

// The second half of a double click was meant for the page before.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && performance.now() - shownAt < DOUBLE_CLICK_MS) event.preventDefault();
});

document.addEventListener("input", (event) => {
  if (confirmed || !$("form.question")) return;
  $("#untouched")?.remove();
  send(event.target.form, "draft");
});

// Another tab may have moved on, and the clocks here stand still while a laptop sleeps.
document.addEventListener("visibilitychange", () => document.hidden || $("form.results, form.review") || ask());
addEventListener("pageshow", (event) => event.persisted && ask());

document.addEventListener("error", async ({ target }) => {
  if (!target.matches?.(".picture")) return;
  await pause(RETRY_MS);
  if (target.isConnected) target.setAttribute("src", target.getAttribute("src"));
}, true);

arrive();
setInterval(tick, 250);
waiting = withStorage((storage) => storage.getItem(UNSENT));
if (waiting !== null) {
  // The draft on this page is older than the one that is about to be sent.
  const unsent = new URLSearchParams(waiting);
  unsent.set("redraw", "1");
  waiting = unsent.toString();
  work();
}
