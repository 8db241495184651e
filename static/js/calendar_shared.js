// The booking calendar and the planning timeline share this code.
// All of their times are wall-clock times, which the server converts with the person's zone.

const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export function sharedOptions(element) {
  return {
    locale: "en-GB",
    timeZone: element.dataset.offset,
    nowIndicator: true,
    slotLabelFormat: HOURS,
    eventTimeFormat: HOURS,
    selectable: true,
    lazyFetching: false,
    loading: (busy) => element.setAttribute("aria-busy", busy),
    eventClick: ({ event }) => event.extendedProps.url && location.assign(event.extendedProps.url),
  };
}

// The library gives Dates in the browser's zone, so only their fields are right, and not their instant.
export function wallClock(date) {
  const two = (number) => String(number).padStart(2, "0");
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
  return `${day}T${two(date.getHours())}:${two(date.getMinutes())}`;
}

export function showMessage(kind, text) {
  const note = Object.assign(document.createElement("div"), { className: `alert alert-${kind}`, textContent: text });
  document.getElementById("messages").replaceChildren(note);
}

export async function fetchEvents(url, { startStr, endStr }) {
  const range = new URLSearchParams({ start: startStr.slice(0, 10), end: endStr.slice(0, 10) });
  try {
    const response = await fetch(`${url}?${range}`, { headers: { Accept: "application/json" } });
    if (!response.ok) throw new Error(response.statusText);
    return await response.json();
  } catch {
    showMessage("danger", "The calendar could not be loaded. Reload the page to try again.");
    return [];
  }
}
