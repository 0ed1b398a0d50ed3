from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from annotations.formats.download import export_response
from annotations.formats.exporting import FORMATS
from tiebreak.admin.pages import page_url, project_page, render_page
from tiebreak.admin.panels import Shortcut, shortcuts
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project

shortcuts.append(Shortcut(30, "Export", "download", "export"))


@project_page("export/", name="export", title="Export", section="Results", icon="download", position=90)
def export_page(request: HttpRequest, project: Project) -> HttpResponse:
    formats = [(name, each, page_url("download", project, name)) for name, each in FORMATS.items()]
    return render_page(request, "admin/annotations/export.html", {"formats": formats})


@project_page("export/<str:name>/", name="download")
def download(request: HttpRequest, project: Project, name: str) -> HttpResponseBase:
    try:
        return export_response(project, name)
    except BadInput as error:
        messages.error(request, str(error))
        return redirect(page_url("export", project))
