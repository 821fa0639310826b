"""The organiser's page: who is invited, testing or finished, their results, and their links.

Signing in trades the credential for a cookie that reaches these pages only. Another site cannot
use it: the cookie is `SameSite=Strict`, and each form holds a token made from the cookie, which
also stops a page on another port of this host.
"""

import secrets
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import QueryParams

from cat_engine.api.invitations import link_to
from cat_engine.report.invitations import moment
from cat_engine.server.service import Service, service_of
from cat_engine.server.web.register import ROWS, View, registers
from cat_engine.server.web.site import PageRoute, Refusal, form_of, number_in, render
from cat_engine.store.invitations import MAX_ATTEMPTS, Invitation, Invitations
from cat_engine.store.service import CREDENTIAL, Grant, digest, new_secret

_COOKIE = _SCOPE = "organiser"
_SIGNED_IN_SECONDS = 12 * 3600
_CHANGES = {
    "link": "Make a new link",
    "reopen": "Reopen for a week",
    "attempt": "Allow another attempt",
    "end": "End the test now",
}
_DOWNLOADS = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv",
}

router = APIRouter(prefix="/organiser", route_class=PageRoute)


@router.get("")
async def to_organiser_page() -> Response:
    return RedirectResponse("organiser/")


@router.get("/")
def organiser_page(request: Request) -> Response:
    if not _is_signed_in(request):
        return render(request, "sign_in.html", problem="")
    return _page(request)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    credential = (await form_of(request)).get("credential", "").strip()
    return await run_in_threadpool(_sign_in, request, credential)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    await _own_form(request)
    store = service_of(request).store
    await run_in_threadpool(store.tokens.revoke, request.cookies[_COOKIE])
    return RedirectResponse("./", 303)


@router.post("/change")
async def change_invitation(request: Request) -> Response:
    return await run_in_threadpool(_change, request, await _own_form(request))


@router.get("/gradebook.{kind}")
def download_gradebook(request: Request, kind: str) -> Response:
    from cat_engine.api.gradebook import gradebook
    from cat_engine.formats.tables import write_table

    if not _is_signed_in(request):
        return RedirectResponse("./", 303)
    if kind not in _DOWNLOADS:
        raise Refusal(404, "There is no such file", "The gradebook comes as .xlsx or .csv.")
    book = gradebook(service_of(request).store, bank=request.query_params.getlist("bank") or None)
    with tempfile.TemporaryDirectory() as folder:
        write_table(book.frame(), path := Path(folder, f"gradebook.{kind}"))
        saved = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), 200, saved, _DOWNLOADS[kind])


def _is_signed_in(request: Request) -> bool:
    grant = service_of(request).store.tokens.grant(request.cookies.get(_COOKIE, ""))
    return grant is not None and grant.scope == _SCOPE


def _form_token(request: Request) -> str:
    return digest(f"form {request.cookies.get(_COOKIE)}")


async def _own_form(request: Request) -> QueryParams:
    """The form, if it came from the page of someone who is signed in."""
    form = await form_of(request)
    ours = secrets.compare_digest(form.get("token", "").encode(), _form_token(request).encode())
    if not (ours and await run_in_threadpool(_is_signed_in, request)):
        raise Refusal(403, "Nothing was changed", "Go back, reload the page, and sign in if asked.")
    return form


def _sign_in(request: Request, credential: str) -> Response:
    tokens = service_of(request).store.tokens
    if tokens.grant(credential) != Grant(CREDENTIAL):
        return render(request, "sign_in.html", 403, problem="That is not the credential")
    tokens.add(cookie := new_secret(), Grant(_SCOPE, expires=time.time() + _SIGNED_IN_SECONDS))
    response, secure = RedirectResponse("./", 303), request.url.scheme == "https"
    # With no path, it is for this page's folder, wherever a proxy has put that.
    response.set_cookie(_COOKIE, cookie, path=None, secure=secure, httponly=True, samesite="strict")
    return response


def _view(request: Request) -> View:
    query = request.query_params
    skip = max(number_in(query, "skip"), 0)
    return View(query.get("find", "").strip(), query.get("test", ""), skip)


def _page(request: Request, fresh: dict[str, str] | None = None) -> Response:
    now, view = datetime.now(UTC), _view(request)
    tests = registers(service_of(request).store, now, view)
    return render(
        request,
        "organiser.html",
        tests=tests,
        view=view,
        most=ROWS,
        now=moment(now),
        token=_form_token(request),
        once=secrets.token_hex(16),
        labels=_CHANGES,
        fresh=fresh,
    )


def _change(request: Request, form: QueryParams) -> Response:
    service = service_of(request)
    book = Invitations(service.store.database)
    if (invitation := book.get(form.get("invitation", ""))) is None:
        raise Refusal(404, "There is no such invitation", "It may have been erased.")
    if form.get("change") == "link":
        site = book.site()
        address = site.address if site else str(request.base_url).rstrip("/")
        # Reloading the reply sends the form again, which must not end the link that it showed.
        secret = digest(f"{request.cookies[_COOKIE]} {form.get('once')} {invitation.id}")[:32]
        book.replace_links(invitation.id, secret)
        return _page(request, {"name": invitation.candidate, "link": link_to(address, secret)})
    # If another attempt has begun since the page was drawn, the button meant the one before.
    if form.get("attempt") == str(len(invitation.sessions)):
        _amend(service, book, invitation, form.get("change", ""))
    return RedirectResponse(f"./?{_view(request).query}", 303)


def _amend(service: Service, book: Invitations, invitation: Invitation, change: str) -> None:
    terms, made = invitation.terms, len(invitation.sessions)
    if change == "reopen":
        book.amend(invitation.id, terms.but(closes=datetime.now(UTC) + timedelta(weeks=1)))
    elif change == "attempt":
        attempts = min(max(terms.attempts, made + 1), MAX_ATTEMPTS)
        book.amend(invitation.id, terms.but(attempts=attempts))
    elif change == "end" and made:
        service.apply(invitation.sessions[-1], lambda session: session.finish())
