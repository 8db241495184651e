"""The headings, roles and marks that learning platforms and directories write in their lists.

Every word here is in lower case, with no accents, spaces or punctuation.
"""

import re
import unicodedata
from enum import StrEnum
from functools import lru_cache

from bookables.core.sharing import Role
from bookables.services.base.tables.reading import heading_word


class Meaning(StrEnum):
    """What a column of a list holds."""

    USERNAME = "username"
    USERNAME_AND_EMAIL = "username_and_email"
    EMAIL = "email"
    NAME = "name"
    LAST_COMMA_FIRST = "last_comma_first"
    FIRST_NAME = "first_name"
    LAST_NAME = "last_name"
    SECOND_LAST_NAME = "second_last_name"
    ROLE = "role"
    CATEGORY = "category"
    GROUPS = "groups"
    STATUS = "status"
    IGNORE = "ignore"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These are the site's own headings, which always win over the others.
OWN_HEADINGS = {
    "username": Meaning.USERNAME,
    "name": Meaning.NAME,
    "fullname": Meaning.NAME,
    "email": Meaning.EMAIL,
    "emailaddress": Meaning.EMAIL,
    "mail": Meaning.EMAIL,
    "role": Meaning.ROLE,
    "category": Meaning.CATEGORY,
    "groups": Meaning.GROUPS,
    "group": Meaning.GROUPS,
}
# Beside a column of last names, these head the first names.
BARE_NAMES = _words("name nombre nombres nom")
# These are also roles, so a row with no other known word is not taken for the header.
ALSO_ROLES = _words("user usuario usuari student estudiante estudiant alumno alumne")
# Under these headings of a status, a yes marks an account that is not in use.
_BLOCKED_HEADINGS = "blockcredential blocked disabled accountdisabled suspended"
# Where several headings have one meaning, the earlier entry wins. Within an entry it is a tie.
_HEADINGS = [
    (
        Meaning.USERNAME,
        """username login loginid loginname sisloginid netid uid userlogin logonname userlogonname
        samaccountname userprincipalname upn edupersonprincipalname eppn nombredeusuario
        nombreusuario nomdusuari nomusuari nombreprincipaldeusuario nombreprincipaldelusuario
        nomprincipaldelusuari nomprincipaldusuari iddeiniciodesesion iddeiniciodesesiondelsis
        iddeiniciodesesiondesis iddinicidesessio iddinicidesessiodelsis""",
    ),
    (Meaning.USERNAME, "user usuario usuari"),
    (
        Meaning.EMAIL,
        """email emailaddress mail primaryemail primarysmtpaddress memberemail studentemail
        useremail schoolemail correo correoe correoelectronico direcciondecorreo direccioncorreo
        direcciondecorreoelectronico direcciondeemail correoinstitucional correu correue
        correuelectronic adrecaelectronica adrecadecorreu adrecadecorreuelectronic""",
    ),
    (
        Meaning.NAME,
        """fullname displayname nombrecompleto nombreyapellidos nombreparamostrar nomcomplet
        nomicognoms nomdevisualitzacio nompermostrar""",
    ),
    (
        Meaning.NAME,
        """name student studentname membername nombre nombres nom estudiante estudiant alumno
        alumnoa alumne alumnea nombredelestudiante nombredelalumno nomdelestudiant nomdelalumne""",
    ),
    (
        Meaning.NAME,
        """sortablename lastfirst lastnamefirstname apellidosnombre apellidosynombre
        apellidosynombres cognomsnom cognomsinom""",
    ),
    (Meaning.NAME, "cn commonname"),
    (
        Meaning.FIRST_NAME,
        "firstname firstnames givenname givennames forename forenames nombredepila nomdepila",
    ),
    (Meaning.FIRST_NAME, "first"),
    (
        Meaning.LAST_NAME,
        """lastname1 surname1 firstsurname apellido1 primerapellido 1erapellido apellidopaterno
        cognom1 primercognom 1rcognom""",
    ),
    (
        Meaning.LAST_NAME,
        "lastname lastnames surname surnames familyname sn apellido apellidos cognom cognoms",
    ),
    (Meaning.LAST_NAME, "last"),
    (
        Meaning.SECOND_LAST_NAME,
        """lastname2 surname2 secondsurname secondlastname apellido2 segundoapellido 2oapellido
        apellidomaterno cognom2 segoncognom 2ncognom""",
    ),
    (Meaning.ROLE, "role roles rolename courserole role1 rol rols"),
    (Meaning.CATEGORY, "category categoria"),
    (Meaning.GROUPS, "groups group grupos grupo grups grup"),
    (Meaning.STATUS, "accountenabled enabled status enrollmentstatus estado estat"),
    (Meaning.STATUS, _BLOCKED_HEADINGS),
]
_KNOWN = {
    word: (meaning, preference)
    for preference, (meaning, words) in enumerate(_HEADINGS)
    for word in words.split()
}
_BRACKETED = re.compile(r"\[([^]]*)\]")

# A platform's assistants and visitors get no more than its students.
ROLES = dict.fromkeys(
    _words(
        """user student students learner member participant guest observer auditor ta grader
        teachingassistant noneditingteacher designer coursedesigner coursebuilder
        studentenrollment taenrollment observerenrollment designerenrollment usuario usuaria
        estudiante alumno alumna alumnoa invitado profesorsinpermisodeedicion usuari
        estudiant alumne alumnea convidat professornoeditor"""
    ),
    Role.USER,
) | dict.fromkeys(
    _words(
        """teacher instructor editingteacher teacherenrollment faculty lecturer professor
        profesor profesora professora docente docent"""
    ),
    Role.TEACHER,
)
_YES = _words("true yes 1 verdadero si cert")
_INACTIVE = _words(
    """false no 0 disabled suspended inactive archived deleted dropped withdrawn notcurrent falso
    suspendido suspendida inactivo inactiva baja fals suspes suspesa inactiu baixa"""
)
# Gradebooks put these where a student's name would be.
SUMMARY_ROWS = _words(
    """pointspossible points date duedate maxpoints classaverage average overallaverage total
    puntosposibles puntos fecha promedio promediogeneral mediadelaclase puntspossibles punts data
    mitjana mitjanaglobal"""
)
TEST_STUDENTS = _words(
    """studenttest teststudent estudiantedeprueba depruebaestudiante pruebaestudiantede
    estudiantdeprova deprovaestudiant provaestudiantde"""
)
NAME_SUFFIXES = _words("jr sr ii iii iv phd md")


@lru_cache(maxsize=1024)
def plain_word(text: str) -> str:
    """Returns the text in the form of this module's words."""
    # The accents come apart from their letters here, and then go with the punctuation.
    return heading_word(unicodedata.normalize("NFKD", text[:100]))


def known_word(heading: str) -> str | None:
    """Returns the known word in a heading, such as "Name [displayName] Required", if it has one."""
    forms = (*_BRACKETED.findall(heading[:100]), heading[:100].partition("[")[0])
    return next((word for word in map(plain_word, forms) if word in _KNOWN), None)


def inactive_marks(heading: str) -> frozenset[str]:
    """Returns the words by which a column of statuses marks an account that is not in use."""
    return _YES if known_word(heading) in _BLOCKED_HEADINGS.split() else _INACTIVE


def meaning_of(word: str) -> tuple[Meaning, int]:
    """Returns what a known word means, and a number that is lower for a surer heading."""
    return _KNOWN[word]
