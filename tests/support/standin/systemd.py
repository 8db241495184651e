"""The stand-in's systemctl, with units such as DCGM that hold every card open while they run."""

from dataclasses import dataclass

BOOT_UNIT = "bookables-cards.service"


@dataclass
class Unit:
    state: str = "active"
    enabled: bool = True
    after: tuple = ()
    holds_cards: bool = False


class Systemd:
    def __init__(self, cards):
        self.cards, self.units = cards, {}

    def add(self, name, **more):
        self.units[name] = Unit(**more)
        self.set_state(name, self.units[name].state)

    def set_state(self, name, state):
        self.units[name].state = state
        if self.units[name].holds_cards:
            held = any(u.holds_cards and u.state == "active" for u in self.units.values())
            for card in self.cards:
                card.client = held and card.visible

    def systemctl(self, words):
        at = words.index("--")
        names = [name if "." in name else f"{name}.service" for name in words[at + 1 :]]
        if words[0] == "show":
            return 0, "\n".join(self._properties(name) for name in names)
        for name in names:
            if name not in self.units:
                return 5, f"Failed to {words[0]} {name}: Unit {name} not loaded."
            self.set_state(name, {"start": "active", "stop": "inactive"}[words[0]])
        return 0, ""

    def _properties(self, name):
        unit = self.units.get(name)
        if unit is None:
            return f"Id={name}\nAfter=\nLoadState=not-found\nActiveState=inactive\nUnitFileState=\n"
        return (
            f"Id={name}\nAfter={' '.join(unit.after)}\nLoadState=loaded\nActiveState={unit.state}\n"
            f"UnitFileState={'enabled' if unit.enabled else 'disabled'}\n"
        )
