"""The forms for creating a class, and for changing its name and teachers."""

from wtforms import SelectField

from bookables.services.classes.class_changes import CourseDraft
from bookables.web.base.forms import REQUIRED, Form, TextField, optional_number
from bookables.web.desktops.forms import SizeForm
from bookables.web.series.forms import PatternForm


class NamesForm(Form):
    name = TextField("Name", [REQUIRED])
    teacher = TextField("Teacher", description="A username. The seats come under their rule.")
    co_teachers = TextField(
        "Co-teachers", description="Usernames, with commas between. They can do all that you can."
    )

    def co_teacher_names(self) -> list[str]:
        return (self.co_teachers.data or "").replace(",", " ").split()


class NewClassForm(NamesForm, PatternForm):
    group = SelectField("Group", [REQUIRED], description="Each member gets a desktop.")
    template = SelectField("Template", [REQUIRED])
    profile = SelectField("GPU", [REQUIRED])
    data_gib = optional_number(
        "Data disk", "Optional. Work that is kept on it survives resets and new template versions."
    )

    def draft(self) -> CourseDraft:
        chosen = (self.group.data, self.template.data, self.profile.data)
        teacher = self.teacher.data or None
        return CourseDraft(
            self.name.data or "", *chosen, self.co_teacher_names(), teacher, self.data_gib.data or 0
        )


class ClassDesktopsForm(SizeForm):
    template = SelectField(
        "Template", description="Choosing another resets every desktop to it. Data disks stay."
    )
