"""The forms for creating a class, and for changing its name, teachers and students."""

from wtforms import SelectField

from bookables.core.i18n import lazy_gettext
from bookables.services.classes.class_changes import CourseDraft
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField, optional_number
from bookables.web.desktops.forms import SizeForm
from bookables.web.people.people_field import PeopleField
from bookables.web.series.forms import PatternForm, PreviewedForm


class NamesForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    teacher = TextField(
        lazy_gettext("Teacher"),
        description=lazy_gettext("A username. The seats come under their rule."),
    )
    co_teachers = TextField(
        lazy_gettext("Co-teachers"),
        description=lazy_gettext("Usernames, with commas between. They can do all that you can."),
    )

    def co_teacher_names(self) -> list[str]:
        return (self.co_teachers.data or "").replace(",", " ").split()


class NewClassForm(NamesForm, PatternForm):
    group = SelectField(
        lazy_gettext("Group"), default="", description=lazy_gettext("Each member gets a desktop.")
    )
    students = PeopleField(
        lazy_gettext("Students"),
        description=lazy_gettext(
            "Optional: usernames or e-mail addresses, one on each line. "
            "You can add more later, from a file or with a join link."
        ),
    )
    template = SelectField(lazy_gettext("Template"), [REQUIRED])
    profile = SelectField(lazy_gettext("GPU"), [REQUIRED])
    data_gib = optional_number(
        lazy_gettext("Data disk"),
        lazy_gettext(
            "Optional. Work that is kept on it survives resets and new template versions."
        ),
    )

    def draft(self) -> CourseDraft:
        return CourseDraft(
            self.name.data or "",
            self.group.data or None,
            self.template.data,
            self.profile.data,
            self.co_teacher_names(),
            self.teacher.data or None,
            self.data_gib.data or 0,
            self.students.entries,
        )


class ClassDesktopsForm(SizeForm):
    template = SelectField(
        lazy_gettext("Template"),
        description=lazy_gettext("Choosing another resets every desktop to it. Data disks stay."),
    )


class StudentsForm(PreviewedForm):
    people = PeopleField(
        lazy_gettext("List of people"),
        description=lazy_gettext("Usernames or e-mail addresses, one on each line."),
    )


class JoinLinkForm(Form):
    seats = NumberField(
        lazy_gettext("Limit on seats"),
        [REQUIRED],
        description=lazy_gettext(
            "The link admits nobody once the class has this many students. "
            "You can still add more yourself."
        ),
    )
