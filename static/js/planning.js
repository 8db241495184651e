// Draws the cards' timeline. Dragging opens a filled-in form, and nothing changes until that is saved.
import { dayArrows, draggedTimes, fetchEvents, followPage, sharedOptions, weekArrows } from "./calendar_shared.js";
import { _, pgettext } from "./i18n.js";

const element = document.getElementById("calendar");
const cards = [...document.querySelectorAll("[data-card]")];
const KINDS = {
  pinned: pgettext("plan", "pinned"),
  automatic: pgettext("plan", "automatic"),
  maintenance: pgettext("plan", "maintenance"),
  new: pgettext("plan", "new"),
};

function open(url, card, start, end) {
  location.assign(`${url}?${new URLSearchParams({ card, start, end })}`);
}

function dragged(drag) {
  open(drag.event.extendedProps.url, drag.event.resourceIds[0], ...draggedTimes(drag));
  drag.revert();
}

function content({ event, timeText }) {
  const label = Object.assign(document.createElement("div"), { className: "plan-label", textContent: event.title });
  label.title = `${event.title}, ${timeText}, ${KINDS[event.extendedProps.kind ?? "new"]}`;
  return { domNodes: [label] };
}

if (element) {
  const calendar = EventCalendar.create(element, {
    ...sharedOptions(element),
    view: "resourceTimelineDay",
    headerToolbar: { start: "today prev,next", center: "title", end: "resourceTimelineDay,resourceTimelineWeek" },
    buttonText: (text) => ({ ...text, today: _("Today"), resourceTimelineDay: _("Day"), resourceTimelineWeek: _("Week") }),
    views: {
      resourceTimelineDay: { buttonText: dayArrows, slotDuration: "01:00", slotWidth: 64, scrollTime: `${Math.max(0, element.dataset.at.slice(11, 13) - 2)}:00` },
      resourceTimelineWeek: { buttonText: weekArrows, slotDuration: "03:00", slotWidth: 64, scrollTime: "00:00" },
    },
    date: element.dataset.at.slice(0, 10),
    firstDay: 1,
    snapDuration: "00:30",
    dayHeaderFormat: { weekday: "short", day: "numeric", month: "short" },
    resources: cards.map((card) => ({ id: card.dataset.card, title: { domNodes: [...card.cloneNode(true).children] } })),
    eventSources: [{ events: (range) => fetchEvents(element.dataset.events, range) }],
    select: ({ resource, startStr, endStr }) => open(element.dataset.new, resource.id, startStr.slice(0, 16), endStr.slice(0, 16)),
    eventDrop: dragged,
    eventResize: dragged,
    eventContent: content,
  });
  followPage(calendar);
}
