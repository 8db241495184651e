"""Parses and writes XML without losing comments or changing namespace prefixes."""

from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat


def parse(xml: str) -> Element:
    """Parses XML. Comments are kept, and a namespace prefix is treated as part of the name.

    ElementTree's own parser would rename the prefixes in other people's domain definitions.
    """
    builder = TreeBuilder(insert_comments=True, insert_pis=True)
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.CommentHandler = builder.comment
    parser.ProcessingInstructionHandler = builder.pi
    parser.Parse(xml, True)
    return builder.close()


def serialize(element: Element) -> str:
    return tostring(element, encoding="unicode")


def add(parent: Element, tag: str, text: object = None, /, **attributes: str) -> Element:
    """Appends a child element with this text and these attributes, and returns it."""
    child = SubElement(parent, tag, attributes)
    if text is not None:
        child.text = str(text)
    return child


def attribute(element: Element, path: str, name: str) -> str:
    """Returns an attribute of the first element that matches `path`, or an empty string."""
    found = element.find(path)
    return "" if found is None else found.get(name, "")
