"""A student's whole way in, in Spanish and on a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, fill, go, press, see, signed_in
from tests.support.sites import DAY, at, campus, eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_proxy")]

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
CLASS_LIST = """Nombre,Apellido(s),Dirección de correo
Núria,Peña Soler,npena@campus.test
Íñigo,Ruiz Gil,iruiz@campus.test
"""


def mail_to(mailbox, address, subject):
    def arrived():
        found = (m for m in mailbox.messages if (m["To"], m["Subject"]) == (address, subject))
        return next(found, None)

    return eventually(arrived).get_content()


def fits_in_spanish(page):
    expect(page.locator("html")).to_have_attribute("lang", "es")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def test_from_a_class_list_through_an_invitation_to_a_booking(live, chromium, mailbox):
    live.apply(campus(people=0))
    live.serve(workers=1)
    settings = mailbox.settings | {"site_url": live.url}
    assert live.api("root", "PATCH", "/settings/mail", **settings)[0] == 200

    with signed_in(chromium, live, "root") as page:
        go(page, "People", "Import a roster")
        file = {"name": "curso.csv", "mimeType": "text/csv", "buffer": CLASS_LIST.encode()}
        page.get_by_label("File", exact=True).set_input_files(file)
        press(page, "Preview")
        press(page, "Import 2 people")
        go(page, "Invite them")
        page.get_by_label("Language of the invitation").select_option(label="Español")
        press(page, "Mail 2 invitations")
        see(page, "2 invitations are on their way.")
    invitation = mail_to(mailbox, "npena@campus.test", "Tu invitación a Bookables")
    assert invitation.startswith("Hola, Núria Peña Soler:")
    link = re.search(r"http\S+", invitation)[0]

    with chromium.new_context(locale="es-ES", **PHONE) as phone:
        phone.set_default_timeout(PATIENCE_MS)
        page, faults = phone.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(link)
        see(page, "Te damos la bienvenida a Bookables")
        fits_in_spanish(page)
        for label in ("Contraseña nueva", "Repite la contraseña nueva"):
            page.get_by_label(label, exact=True).fill("una frase bien larga")
        press(page, "Guardar e iniciar sesión")
        see(page, "Tu contraseña está guardada.")
        fits_in_spanish(page)

        page.locator("main a[href$='/desktops/new']").first.click()
        fill(page, Nombre="maqueta")
        fits_in_spanish(page)
        press(page, "Crear escritorio")
        go(page, "Reservar")
        form = page.locator("#booking-form")
        form.locator("[name=start]").fill(f"{DAY}T15:00")
        form.locator("[name=end]").fill(f"{DAY}T16:30")
        fits_in_spanish(page)
        form.get_by_role("button", name="Reservar").click()
        expect(page.get_by_role("status").filter(has_text="maqueta")).to_contain_text("15:00")
        fits_in_spanish(page)

        page.goto(link)
        see(page, "Este enlace ya no funciona")
    assert faults == []

    (booking,) = live.api("root", "GET", "/bookings")[1]["items"]
    assert (booking["desktop"], booking["state"]) == ("maqueta", "confirmed")
    assert booking["start"][:16] == at("15:00").isoformat()[:16]
    confirmation = mail_to(mailbox, "npena@campus.test", "Tu reserva está confirmada")
    assert "Confirmada: maqueta con" in confirmation
