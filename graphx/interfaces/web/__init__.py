"""The web page.

`server` routes each request, once `guard` has admitted it, to a function of `views` (GET) or `decisions`
(POST), which calls the `Client` and returns JSON. `cards` and `forms` serve both. The scripts in `static` poll
those routes.
"""
