"""Small QTI documents."""

import base64
import re
import zipfile

GIF_URI = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
GIF = base64.b64decode(GIF_URI.partition(",")[2])

ITEM = """<assessmentItem xmlns="http://www.imsglobal.org/xsd/imsqti_v2p1" identifier="{id}">
<responseDeclaration identifier="RESPONSE" cardinality="single" baseType="identifier">
<correctResponse><value>second</value></correctResponse></responseDeclaration>{before}
<itemBody>{body}<choiceInteraction responseIdentifier="RESPONSE" maxChoices="1">
<prompt>Which is
  larger?</prompt><simpleChoice identifier="first">1/2</simpleChoice>
<simpleChoice identifier="second">2<sup>3</sup><feedbackInline>Right!</feedbackInline>
</simpleChoice></choiceInteraction></itemBody></assessmentItem>"""


def item(id="q1", body="<p>Look <u>closely</u>.</p>", before=""):
    return ITEM.format(id=id, body=body, before=before)


def usage(id="q1", word="Param", **values):
    statistics = (
        f'<ordinaryStatistic name="{name}-{word}"><targetObject identifier="{id}"/>'
        f"<value>{value}</value></ordinaryStatistic>"
        for name, value in values.items()
    )
    return f"<usageData>{''.join(statistics)}</usageData>"


def version_3(xml):
    def kebab(name):
        return re.sub("[A-Z]", lambda letter: "-" + letter[0].lower(), name[0])

    xml = re.sub(r"(</?)([a-z]+[A-Z]\w+|value|prompt)\b", r"\1qti-\2", xml)
    return re.sub(r"\b[a-z]+[A-Z]\w+", kebab, xml)


def package(path, **files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in files.items():
            member = zipfile.ZipInfo(name if "." in name[-4:] else f"{name}.xml")
            archive.writestr(member, xml, zipfile.ZIP_DEFLATED)
    return path
