"""An export as an HTTP response, for the admin and the API."""

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from annotations.formats.exporting.files import Export
from tiebreak.files.writing import CONTAINERS, zipped


def export_response(export: Export) -> StreamingHttpResponse:
    """The file, or a zip of the files if there is a card or both sides of a split."""
    project, order = export.project, export.order
    stem = "-".join(filter(None, (project.slug, order.format, order.selection.split)))
    files = export.files(f"{stem}.{order.container}")
    if export.is_one_file:
        (name, blocks), media_type = next(files), CONTAINERS[order.container].media_type
    else:
        name, blocks, media_type = f"{stem}.zip", zipped(files), "application/zip"
    disposition = content_disposition_header(as_attachment=True, filename=name) or ""
    headers = {"Content-Disposition": disposition}
    if export.split:
        headers["X-Tiebreak-Split"] = " ".join([export.split.summary, *export.split.warnings()])
    return StreamingHttpResponse(blocks, content_type=media_type, headers=headers)
