from django.urls import path

from annotations.api import assignments, corrections, gold, records, results

urlpatterns = [
    path("projects/<slug:slug>/assignments/", assignments.NextAssignment.as_view(), name="assignments"),
    path("assignments/<int:pk>/judgment/", assignments.CastVote.as_view(), name="assignment-judgment"),
    path("assignments/<int:pk>/skip/", assignments.Skip.as_view(), name="assignment-skip"),
    path("projects/<slug:slug>/progress/", results.Progress.as_view(), name="progress"),
    path("projects/<slug:slug>/export/", results.Export.as_view(), name="export"),
    path("projects/<slug:slug>/prompts/", records.PromptList.as_view(), name="prompts"),
    path("prompts/<int:pk>/", records.PromptDetail.as_view(), name="prompt"),
    path("projects/<slug:slug>/comparisons/", records.ComparisonList.as_view(), name="comparisons"),
    path("comparisons/<int:pk>/", records.ComparisonDetail.as_view(), name="comparison"),
    path("projects/<slug:slug>/judgments/", records.JudgmentList.as_view(), name="judgments"),
    path("judgments/<int:pk>/", records.JudgmentDetail.as_view(), name="judgment"),
    path("projects/<slug:slug>/annotators/", records.AnnotatorList.as_view(), name="annotators"),
    path("annotators/<int:pk>/", records.AnnotatorDetail.as_view(), name="annotator"),
    path("projects/<slug:slug>/pairs/", records.PairList.as_view(), name="pairs"),
    path("pairs/<int:pk>/", records.PairDetail.as_view(), name="pair"),
    *gold.urlpatterns,
    *corrections.urlpatterns,
]
