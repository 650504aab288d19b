"""Every threshold of the policy, each with its reason. The model's floors are the table in `floors.py`."""

import numpy as np

# Evidence.
MIN_OBSERVED = 50
"""Packets, or reports of open connections, that a sensor really saw. A few scaled up prove nothing."""
MIN_OBSERVED_TO_SUSPECT = 8
"""In one window. A thinly sampled flood then gathers the rest of its evidence over several."""

# The model.
MAX_BENIGN_CHANCE = 0.25
"""A cohort that may well be healthy raises nothing, even if an attack is the likelier."""
STRANGE_BENIGN_MARGIN = 2.0
"""A cohort that is nearest to benign is unknown only this many powers of ten beyond the budget."""
DECISIVE_FLOOR_MULTIPLE, DECISIVE_BENIGN_CHANCE = 5, 0.04
"""A verdict this far over the floor and this sure is not going to change, so it need not wait for more."""
DOUBTFUL_BENIGN_CHANCE = 0.9
"""Under history's floors, a surge counts only if the model is less sure than this that it is healthy."""
TAUGHT_FLOOR_PACKETS = 300
"""In ten seconds. A kind that an analyst taught is judged from here on, even on a few answered flows."""
MIN_NAME_CONFIDENCE = 0.8
"""Among the attacks alone, to name what the model did not raise. A wrong name is worse than `unknown`."""

# Is this new here?
SURGE = 4
"""Times the usual peak. Peaks lie up to twice above the mean, so ten times the mean always passes."""
HEADROOM = 2
"""Up to this multiple, what is usual, in a baseline or called benign stays quiet whatever the model says."""
SURGE_FLOORS = np.array([500, 8e6, 80, 100])
"""Packets/s, bits/s, new flows/s and idle open connections. Less than any of these harms no server. A flood
of
1,000 packets/s stays over its floor while its connections pass from one state to the next."""

# Is it an attack?
SIGNATURE_SHARES = ((0.6, 0.05), (0.85, 0.15))
"""The least of the excess and the most of the past that a signature may hold: either pair will do. Two
samples of the same traffic do not differ that much by chance."""
STATE_OF_SURGE, STATE_OF_PAST = 0.9, 0.25
"""The same for a state of failure alone. A sample shows a tenth of any healthy traffic as lone SYNs."""
MIN_PAST_FLOWS = 12
"""A smaller sample lacks most values by chance."""
SURGE_SAMPLE_FLOWS = 32
"""Enough for a share of 60% to mean something. They come from the newest seconds, which the surge fills."""
HARMFUL_ANSWER_DROP = 0.5
"""A crowd that halves the share of answered flows has denied the service, whoever sent it."""
FEW_FLOWS, PACKETS_PER_REPLY = 64, 16
"""A backup, a download or a meeting has no more flows, and its target answers at least this often."""
OUTAGE_ANSWERED_SHARE = 0.3
"""When a service's other traffic has fallen to this share while its flows have not surged, it has failed."""
SENDERS_PER_IDLE_FLOW = 0.5
"""A slow server keeps a connection or two of each user waiting. An attacker needs many from each address."""
RECONNECTING_SECONDS = 8
"""After a restart all clients shake hands at once, which has a signature. It is over within this time."""
FEW_TARGETS, SPREAD_SHARE = 8, 0.25
"""Up to this many addresses get an incident each. An attack on a prefix sends this share to further ones."""

# The ceiling.
CEILING_PPS, CEILING_BPS = 100_000, 1e9
"""In one vector that the target did not ask for. It fills a common access link, or a server's receive
queue."""
MINOR_SHARE = 0.3
"""Where replies cannot be seen, handshakes that are less of a target's packets belong to its connections."""

# An explicit baseline.
BASELINE_SURGE = 5
"""Times the busiest ten seconds of the baseline, so that ten times a noisy usual load is caught."""
BASELINE_SURGE_FLOWS = 200
"""Ordinary flows in ten seconds. Fewer are a backup or a download, however fast."""
BASELINE_UNASKED_FLOWS, BASELINE_UNASKED_PACKETS = 8, 100
"""In ten seconds. Where the baseline has no such datagrams, they are suspect well below the model's floor."""

# From alerts to an attack.
MIN_MODEL_ALERTS, MAX_CALM = 5, 8
"""The model's alerts must be this many, and twice its benign verdicts, of which at most this many count."""
MIN_HISTORY_ALERTS = 3
"""A load is a mean over two seconds, so one burst makes two alerts."""
QUIET_SECONDS = 120
"""A pause this long ends an attack. Shorter ones are the gaps between pulses."""
SUSTAINED_SHARE, SUSTAINED_SHARE_WITHOUT_PAST = 0.1, 0.3
"""An attack goes on while this share of its peak remains. With no past, more of that may be healthy
traffic."""
NEW_NORMAL_SECONDS = 6 * 3600
"""What only history raised is taken as normal after this long, if it was steady and harmed nobody."""
STEADY_SHARE = 0.25
"""Of its peak. A service follows the day, but an attack that falls further has paused."""
REEXAMINE_SECONDS, REEXAMINE_ATTACK_SECONDS = 5, 60
"""A crowd or an attack changes slowly, so it is examined again only this often, or when its load doubles."""
