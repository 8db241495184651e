// Shows the messages at the top of a page, brings errors into view, and removes outdated messages.

const area = document.getElementById("messages");
// A message is about one moment, so it goes once the page has changed under it. It first stays for
// long enough to be read, and a refusal stays for as long as its offers are good.
const LEAST_SECONDS = [[":has(form)", 300], [":not(.alert-success)", 60], ["*", 10]];

let shownAt = Date.now();
let isOutdated = false;

document.addEventListener("refreshed", ({ detail }) => {
  isOutdated ||= detail.changed;
  for (const message of isOutdated ? [...(area?.children ?? [])] : []) {
    const [, seconds] = LEAST_SECONDS.find(([selector]) => message.matches(selector));
    if (Date.now() - shownAt >= seconds * 1000) message.remove();
  }
});

// Scrolls to the first error on the page, and moves the keyboard and screen readers there.
function revealError() {
  const error = document.querySelector("[data-error]");
  if (!error) return;
  error.scrollIntoView({ block: area?.contains(error) ? "nearest" : "center", behavior: "instant" });
  const field = error.id && document.querySelector(`[aria-describedby~="${error.id}"]`);
  if (!field) error.tabIndex = -1;
  (field || error).focus({ preventScroll: true });
}

function replaceMessages(...messages) {
  area.replaceChildren(...messages);
  [shownAt, isOutdated] = [Date.now(), false];
  revealError();
}

// Shows a message that the server has rendered with base/message.html.
export function showRendered(html) {
  replaceMessages(...new DOMParser().parseFromString(html, "text/html").body.children);
}

// Shows plain text as a message of the kind "success" or "danger", and returns its element.
export function showMessage(kind, text) {
  const message = Object.assign(document.createElement("div"), { className: `alert alert-${kind} message`, textContent: text });
  message.toggleAttribute("data-error", kind === "danger");
  replaceMessages(message);
  return message;
}

// By then other scripts have drawn their calendars, which move whatever is below them.
addEventListener("load", revealError);
