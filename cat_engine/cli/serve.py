"""`cat-engine serve`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import DbOption, subcommand
from cat_engine.cli.output import progress, say
from cat_engine.errors import InputError

if TYPE_CHECKING:
    from cat_engine.api.designs import AdaptiveTest

app = subcommand()


@app.command()
@with_bank_options
def serve(
    bank: Annotated[
        list[str] | None,
        Option(
            help="A bundled bank's name, or a file. Repeat it for more.", show_default="practice"
        ),
    ] = None,
    design: Annotated[
        list[str] | None,
        Option(help="One design for every bank, or one for each.", show_default="to suit the bank"),
    ] = None,
    db: DbOption = None,
    host: Annotated[
        str, Option(help="The address to listen on. 0.0.0.0 lets other computers in.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    url: Annotated[
        str | None,
        Option(help="Where candidates reach it, as through a proxy.", show_default="its address"),
    ] = None,
    invite: Annotated[
        str | None, Option(metavar="NAME", help="Print a link for trying the first test.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="A site whose pages may call the API, such as https://exams.example.org. "
            "Repeat it for more.",
        ),
    ] = None,
    workers: Annotated[int, Option(min=1, max=256, help="Processes that serve.")] = 1,
    new_credential: Annotated[
        bool, Option("--new-credential", help="Replace the credential, and print the new one.")
    ] = False,
    restore_time: Annotated[
        tuple[float, str] | None,
        Option(metavar="SECONDS REASON", help="First give open sessions the time of an outage."),
    ] = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Serve tests: to browsers, by the links of `invite`, and to other software over HTTP."""
    from cat_engine.api.designs import AdaptiveTest, default_design
    from cat_engine.api.invitations import site_address
    from cat_engine.store.database import INSTALL_SERVER

    try:
        from cat_engine import server
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is missing: {INSTALL_SERVER}") from None

    url, tests = url and site_address(url), []
    for bank_source, design_source in _pairs(bank or ["practice"], design or [""]):
        items = bank_options.load(bank_source)
        usual = "practice" if bank_source == "practice" else default_design(items)
        with progress("Fitting exposure control") as report:
            tests.append(AdaptiveTest(items, design_source or usual, report))
    options = server.Options(
        db=db,
        host=host,
        port=port,
        workers=workers,
        new_credential=new_credential,
        restore_time=restore_time,
        origins=tuple(allow_origin or ()),
    )

    def ready(listening: str, credential: str | None) -> None:
        print(f"Serving on {listening}", flush=True)
        if credential:
            print(f"Credential: {credential}", flush=True)
            say("Keep the credential: it is shown only now. --new-credential replaces it.")
        _open_to_browsers(tests, listening, url, db, invite)
        say(f"The API is described at {listening}/docs. Ctrl-C stops the service.")

    server.serve(tests, options, ready)


def _pairs(banks: list[str], designs: list[str]) -> list[tuple[str, str]]:
    if len(banks) == 1 or len(designs) == 1:
        return [(bank, design) for bank in banks for design in designs]
    if len(banks) != len(designs):
        raise InputError(f"{len(banks)} banks need one --design or {len(banks)} of them")
    return list(zip(banks, designs, strict=True))


def _open_to_browsers(
    tests: "list[AdaptiveTest]", listening: str, url: str | None, db: str | None, guest: str | None
) -> None:
    """Leave the address where `invite` finds it, and say what to do next."""
    from cat_engine.api.invitations import invite
    from cat_engine.api.sessions import open_store
    from cat_engine.report.invitations import is_local
    from cat_engine.server.web.addresses import reachable
    from cat_engine.store.invitations import MAX_ATTEMPTS, Invitations, Site

    address, *others = [url] if url else reachable(listening)
    names = tuple((test.bank.name, test.design.name) for test in tests)
    with open_store(db) as store:
        Invitations(store.database).set_site(Site(address=address, tests=names))
        if guest:
            # The mark keeps a pupil of the same name from getting these attempts.
            (bank, design), roster = names[0], {"name": [f"{guest} (trial)"]}
            trial = invite(store, roster, bank=bank, design=design, attempts=MAX_ATTEMPTS)
            print(f"Take the test: {trial.frame()['link'][0]}", flush=True)
        else:
            say("To try the test yourself, add --invite NAME.")
    same = " --db ..." if db else ""
    say("To invite people, leave this running and, in another terminal, run:")
    say(f"  cat-engine invite LIST.csv{same}")
    say(f"Results will be at {address}/organiser/, behind the credential.")
    if is_local(address):
        say("Only this computer can open the links. For others on its network, add --host 0.0.0.0.")
    elif others:
        say(f"If other computers cannot reach that, give one of these as --url: {' '.join(others)}")
