"""Sets an agent up as docs/guides/agent-feedback.md says."""


def set_up(lab, agent, *flags, env=None):
    done = lab.fumehood("setup", agent, *flags, env=env, **lab.as_user())
    assert done.status == 0, done.stderr
