"""Single sign-on with OpenID Connect. django-allauth speaks the protocol, and this package decides who gets in."""
