import pytest

from glance_plugins.wsgi import make_app
from tests.plugins.families.team import Team
from tests.support.client import Client


@pytest.fixture
def make_team(make_glance):
    def make(*arguments, **options):
        glance = make_glance(*arguments, **options)
        return Team(Client(make_app(glance)), glance)

    return make


@pytest.fixture
def team(make_team):
    """Project p1, with the family `debian`."""
    team = make_team()
    team.set()
    return team


@pytest.fixture
def team_on_each_database(make_team, new_database):
    team = make_team(database=new_database())
    team.set()
    return team
