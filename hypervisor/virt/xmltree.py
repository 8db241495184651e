"""XML that comes out as it went in."""

from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat


def parse(xml: str) -> Element:
    """Keeps comments, and treats prefixes as part of a name: ElementTree would rename them."""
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
    child = SubElement(parent, tag, attributes)
    if text is not None:
        child.text = str(text)
    return child


def attribute(element: Element, path: str, name: str) -> str:
    """The attribute of the first match of `path`, or an empty string."""
    found = element.find(path)
    return "" if found is None else found.get(name, "")
