from urllib.robotparser import RobotFileParser


def test_a_crawler_with_no_token_is_asked_to_keep_out(make_api):
    answer, rules = make_api(flavor="keystone").acting_as({}).get("/robots.txt"), RobotFileParser()
    rules.parse(answer.text.splitlines())

    assert (answer.status, rules.can_fetch("crawler", "/v2/images")) == (200, False)


def test_without_the_plugin_the_path_answers_as_in_glance(make_api):
    assert make_api({"plugins": {"disabled_routes": "robots"}}).get("/robots.txt").status == 300
