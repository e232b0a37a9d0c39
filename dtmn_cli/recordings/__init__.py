"""From raw recordings to who felt what, when: the parts of `dtmn analyze` and `dtmn segment`."""
