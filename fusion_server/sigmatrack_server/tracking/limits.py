"""Sizes, bounds and paces that keep the tracker finite and quick. None of them is a belief about a site."""

# Admission
MIN_VARIANCE_M2 = 1e-14  # no sensor is sharper, and the determinant would vanish
MAX_VARIANCE_M2 = 1e8  # a deviation of 10 km says nothing about any site
MAX_POSITION_M = 1e7  # a quarter of the way round the earth
MIN_ROUNDNESS = 1e-10  # the narrow axis' variance over the wide one's; a thinner ellipse is widened, to stay invertible
MAX_ASYMMETRY = 1e-8  # (xy - yx)^2 over xx yy; rounding in float32 leaves less
MAX_RATE = 1000.0  # reports a second; more would only fill the disk
LONGEST_INTERVAL_S = 60.0  # between a camera's frames; a longer gap is an outage

# Sizes of the state
MAX_MEASUREMENTS = 16  # cameras that inform one track at once; it bounds a track's memory on a site of any size
MAX_HYPOTHESES = 8  # detections in one frame that one track considers; it bounds the time in a crowd
FIRST_CAPACITY = 16  # tracks; the room doubles whenever it is full
SPARE_RECORDS = 64  # for reports are made at once, as making an array of records costs more than a small report
IDS_PER_SECOND = 1 << 20  # for all cameras together; Unix times then give ids that a double holds exactly
PLACES_SIDE = 16  # cells, after which a camera's map of places repeats
IGNORED_SIDE = 16  # cells of the picture, in which it is noted where a camera reports nothing
BIAS_PARAMETERS = 5  # a shift in x and in y, a turn, a shift along the line of sight, and a tilt
ERROR_MODES = 8  # of a calibration from floor points: as many as a plane's picture has degrees of freedom
ERROR_MAP_SIDE = 16  # nodes, between which that error is smooth
ERROR_MAP_MARGIN = 0.1  # picture widths beyond the picture that still get nodes, for the cells on its edge

# Work that would change little
GATE_NIS = 40.0  # beyond which a detection is not considered; wide, since the likelihood has heavy tails
MAX_ITERATIONS = 20  # of belief propagation, which mostly settles in two
COMPARISON_S = 0.19  # a camera is compared with the others this often, which saves time on fast cameras
SEARCH_SPEED_M_S = 6.0  # tracks are looked for as far from a frame's detections as a runner gets between two frames
WIDEST_SEARCH_M = 40.0  # no detection, however vague, widens that search by more
KNOCK_SEARCH_LENGTHS = 12.0  # how far from a track a knocked camera's detection of it is looked for
FEW_POINTS = 24  # so few are faster to scan than to bin
GRID_SPAN = 4.0  # mean absolute deviations, which is the width of points that are spread evenly
POINTS_PER_CELL = 2.0  # on average, which balances empty cells against full ones

# Late frames
CHECKPOINT_WORK = 600  # detections between two copies of the state, so that copying costs a few percent of tracking
CHECKPOINT_WORK_PER_TRACK = 16  # and so many more, since each track makes a copy dearer
MAX_CHECKPOINT_SPACING = 4  # the factor on the first of those, which doubles up to this while frames come in order
FRAME_WORK = 2  # detections that cost as much time as a frame itself
LEAP_FRAMES_PER_CAMERA = 2  # all far ahead, before the watermark believes that time has leapt
LEAP_DOUBTED_S = 60.0  # nothing after a leap is committed for this long, so that time can still go back
MAX_LEAP_FRAMES = 1000  # after so many it believes so, however little time they span

# Bounds that keep the arithmetic finite
BEFORE_ALL_S = -1e18  # the state's time before its first frame
LONGEST_PREDICTION = 10.0  # coasting times; the track has ended by then, and more would only overflow
DIFFUSE_PRIOR = 1e3  # a new track's variance over its detection's, which leaves the position to the measurements
MAX_ODDS = 1e100  # within a scan, however many cameras agree
MAX_BIRTH_WEIGHT = 1e9  # per m^2, likewise
MAX_EXISTENCE = 1 - 1e-9  # in association, so that a miss stays possible
LEAST_LIKELIHOOD = 1e-300  # that is divided by
NEAREST_M = 0.1  # the least depth and height of a camera, which keeps a projection finite
EPSILON = 1e-9  # the least length, time or angle that is divided by

# A learned motion model
TRAIL_SPACING_STEPS = 0.6  # of the model's step: how close a trail's samples may lie
VELOCITY_STEP_S = 0.05  # of the central difference that gives the model's velocity
