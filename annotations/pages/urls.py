from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from annotations.pages import join, views
from annotations.pages.join import enter
from tiebreak.limits.pages import limit_sign_in
from tiebreak.sso.views import also_at_provider

app_name = "pages"
urlpatterns = [
    path("", views.home, name="home"),
    path("login/", limit_sign_in(LoginView.as_view(authentication_form=join.SignInForm)), name="login"),
    path("logout/", also_at_provider(LogoutView.as_view()), name="logout"),
    path("join/<str:secret>/", join.join, name="join"),
    path("p/<slug:slug>/", views.compare, name="compare"),
    path("p/<slug:slug>/skip/", views.skip, name="skip"),
    path("p/<slug:slug>/revise/", views.revise, name="revise"),
    path("p/<slug:slug>/explained/", views.explain, name="explain"),
    path("p/<slug:slug>/qualified/", views.qualified, name="qualified"),
    path("enter/<str:secret>/", enter, name="enter"),
]
