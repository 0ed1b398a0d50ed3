from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from annotations.crowds.views import enter
from annotations.pages import comparing, home, joining, qualifying
from tiebreak.limits.pages import limit_sign_in

app_name = "pages"
urlpatterns = [
    path("", home.home, name="home"),
    path("login/", limit_sign_in(LoginView.as_view(authentication_form=joining.SignInForm)), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("join/<str:secret>/", joining.join, name="join"),
    path("p/<slug:slug>/", comparing.compare, name="compare"),
    path("p/<slug:slug>/skip/", comparing.skip, name="skip"),
    path("p/<slug:slug>/revise/", comparing.revise, name="revise"),
    path("p/<slug:slug>/explained/", qualifying.explain, name="explain"),
    path("p/<slug:slug>/qualified/", qualifying.result, name="qualified"),
    path("enter/<str:secret>/", enter, name="enter"),
]
