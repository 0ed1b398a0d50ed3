"""The admin's export page and its downloads."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from annotations.admin.slices import slice_controls
from annotations.exports.files import Export, export_response, report_sentences
from annotations.exports.formats import FORMATS
from annotations.exports.messages import TextSchema
from annotations.exports.options import REPEATABLE, ExportForm, ExportOptions, make_options, read_options
from annotations.models import PreferencePair
from annotations.questions import criterion_names
from tiebreak.admin import sidebar
from tiebreak.admin.current import page_url
from tiebreak.admin.display import for_page
from tiebreak.admin.forms import PageForm
from tiebreak.admin.pages import Shortcut, project_page, render_page, shortcuts
from tiebreak.admin.sidebar import Section
from tiebreak.errors import BadInput, check_parameters
from tiebreak.projects.models import Project

shortcuts.append(Shortcut(30, "Export", "download", "export"))

sidebar.add("Export", "download", Section.RESULTS, 20, tabs=["export", PreferencePair])


class ExportPageForm(PageForm, ExportForm):
    headings = {"format": "Custom export", "quality": "Filters", "where": "Slices", "sample": "Sample and split"}

    def __init__(self, request: HttpRequest, project: Project) -> None:
        """Offer only the criteria, options and formats that the project has a use for."""
        super().__init__(request)
        if names := criterion_names(project):
            questions = [("", "Overall"), *((name, name) for name in names)]
            self.fields["criterion"].widget = forms.Select(choices=questions)
        elif not self.data.get("criterion"):
            del self.fields["criterion"]
        schema = TextSchema(project)
        if not schema.has_pictures:
            del self.fields["drop_response_images"]
        self.formats = {name: each for name, each in FORMATS.items() if name != "rankings" or schema.ranking_column}
        offered = self.fields["format"].widget
        offered.choices = [choice for choice in offered.choices if choice[0] in self.formats]


@project_page("export/", name="export", title="Export")
def export_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form = ExportPageForm(request, project)
    if form.is_valid():
        try:
            if response := _download(request, project, make_options(**form.cleaned_data)):
                return response
        except BadInput as error:
            form.add_error(error.field, str(error))
    formats = [(name, each, page_url("download", project, name)) for name, each in form.formats.items()]
    slicing = slice_controls(project, request.POST.getlist("where"), [request.POST.get("by", "")], several=False)
    context = {"formats": formats, "form": form, "slicing": slicing, "button": "Download"}
    return render_page(request, "admin/annotations/export.html", context)


@project_page("export/<str:name>/", name="download")
def download(request: HttpRequest, project: Project, name: str) -> HttpResponseBase:
    try:
        given = request.GET.copy()
        given.appendlist("format", name)
        check_parameters(given.lists(), ExportForm.base_fields, REPEATABLE)
        if response := _download(request, project, read_options(given)):
            return response
    except BadInput as error:
        messages.error(request, for_page(str(error)))
    return redirect(page_url("export", project))


def _download(request: HttpRequest, project: Project, options: ExportOptions) -> HttpResponseBase | None:
    """Return the file, or None after a dry run, whose counts are left as a message."""
    # A browser would save an empty file without a word.
    if (export := Export(project, options)).is_empty():
        raise BadInput(f"The {options.format} file would be empty. {export.why_empty()}")
    if options.dry_run:
        report = export.count()
        counted = f"The {options.format} export would have {report['rows']:,} rows."
        messages.info(request, for_page(" ".join([counted, *report_sentences(report)])))
        return None
    if export.split and (warnings := list(export.split.warnings())):
        messages.warning(request, for_page(" ".join([export.split.summary, *warnings])))
    return export_response(export)
