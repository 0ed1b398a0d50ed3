"""An export as an HTTP response, for the admin and the API."""

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from annotations.formats.exporting import export_rows, json_lines
from tiebreak.projects.models import Project


def export_response(project: Project, name: str, *, include_excluded: bool = False) -> StreamingHttpResponse:
    rows = export_rows(project, name, include_excluded=include_excluded)
    disposition = content_disposition_header(as_attachment=True, filename=f"{project.slug}-{name}.jsonl") or ""
    return StreamingHttpResponse(
        json_lines(rows), content_type="application/x-ndjson", headers={"Content-Disposition": disposition}
    )
