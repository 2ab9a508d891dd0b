"""What the columns of users' tables are called, as ``column_key`` spells them."""

import re
from functools import lru_cache

from dinodental.structures.names import name_key

FILE_COLUMNS = (  # best first
    *("file", "filename", "filepath", "path", "imagepath", "imagefile", "imagefilename", "imagename", "image", "img"),
    *("imgpath", "imgname", "photo", "imageid", "name", "id"),
)
LABEL_COLUMNS = (
    *("label", "labels", "class", "classes", "category", "diagnosis", "finding", "findings", "tags", "target"),
    *("choice", "choices"),
)
PATIENT_COLUMNS = (  # best first
    *("patient", "patientid", "subject", "subjectid", "patientno", "patientnumber", "participantid", "participant"),
    *("mrn", "patientmrn", "medicalrecordnumber", "medicalrecordno", "pid", "patid", "ptid", "patientcode"),
    *("chartno", "chartnumber"),
)
SPLIT_COLUMNS = ("split", "subset", "set")
OTHER_COLUMNS = (  # which never hold labels
    *("", "index", "unnamed:0", "age", "sex", "gender", "fold", "width", "height", "date"),
    *("note", "notes", "comment", "comments", *PATIENT_COLUMNS, *SPLIT_COLUMNS, *FILE_COLUMNS),
)
# These hold labels only in a table that the user names, and that has nothing else.
METADATA_COLUMNS = ("site", "clinic", "centre", "center", "hospital", "device", "scanner", "camera", "manufacturer")

FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
UNKNOWN = ("na", "n/a", "nan", "null", "#n/a", "?", "-")


@lru_cache(maxsize=1024)  # a COCO file has the same keys for every object
def column_key(header: str) -> str:
    return re.sub(r"[ _.#-]", "", name_key(header))
