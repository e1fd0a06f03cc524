"""Everything that the tracker knows. A number without a unit is a probability, a share, a count or an index."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

from sigmatrack_common.observations import Array
from sigmatrack_common.site import MAX_KINDS
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import LASTING_S, SIMILAR_SIZE, Priors
from sigmatrack_server.tracking.core.grid import Grid
from sigmatrack_server.tracking.core.layout import BoxField, MatField, Rows, VecField, mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.kalman import Gaussian
from sigmatrack_server.tracking.limits import BIAS_PARAMETERS, ERROR_MODES, IGNORED_SIDE
from sigmatrack_server.tracking.records import Detections

NONE = -1  # in place of an index
ALONG, ACROSS = 0, 1  # a camera's line of sight
OPEN, COVERED = 0, 1  # how it sees an object


class Setup:
    """What the site and its settings fix."""

    coast_s: float  # how long a track that nobody can see is still reported
    recover_s: float  # how long a dormant track's id can be taken up again
    learn: bool  # whether each kind's noise is refined while running
    single: bool  # whether there is exactly one object
    plain: bool  # and whether its filter believes every detection
    bounds_m: BoxField  # the site's
    place_m: float  # the least side of a cell in a camera's map of places
    trail_spacing_s: float  # the least time between a trail's samples


class Scan:
    """The latest scan, and how far the tracker has come."""

    number: int  # from 1
    frame_count: int  # 0 once it is closed
    expected_frames: int  # one from each camera that was heard lately; they complete it
    detection_count: int  # rows in use in `detections`
    track_count: int  # rows in use in `tracks`
    gridded_tracks: int  # those in `track_grid`; later ones were initiated in this scan
    time_s: float  # of every track's state: that of the open scan's first frame, or of the closed one's last
    opened_s: float  # of its first frame
    newest_s: float  # of its last frame


class Kind:
    """One of the site's kinds of object, and what was learned of its noise."""

    length_m: float  # the mean of its two sides
    width_m: float  # the lesser of them
    height_m: float
    speed_factor: float  # its speed over a person's
    acceleration: float  # the density of its acceleration noise, m^2/s^3
    samples: float  # that it rests on
    real_s: float  # the time for which its tracks were detected with full support
    rested_s: float  # and the part of that in which they rested
    ended: float  # how many of its tracks have
    followed_s: float  # in this time, summed over its tracks
    scale: float  # the factor on its detections' stated covariances, before each camera's own
    white: float  # the factor on the filter's covariance, in the reported one
    persistent: float  # the least share of a stated covariance that is added to that
    label_variance_m2: float  # of the labels that its detector learned from, on each axis


class Camera:
    """One camera: where it is, its last frame, and what was learned of it."""

    calibrated: bool  # without that, the next five fields mean nothing
    fisheye: bool
    centre_m: Annotated[Array, (float, 3)]
    camera_from_world: Annotated[Array, (float, (3, 3))]  # a rotation
    picture: BoxField  # its edges, as rays
    ignored: Annotated[Array, ("u1", (IGNORED_SIDE, IGNORED_SIDE))]  # 1 in the cells of that where it reports nothing
    # Its last frame
    time_s: float
    scan: int  # the number of that frame's scan
    first_detection: int  # its first row in `detections`
    detection_count: int
    serial: int  # of its first detection, from which a new track's id comes
    checksum_m: float  # of its detections, when they last changed by more than their errors
    changed_s: float  # when that was
    contested: bool  # whether its association was in doubt
    gap_s: float  # from the frame before
    interval_s: float  # the lesser of the last two gaps, which an outage doesn't change
    # Detectability and clutter
    looks: VecField  # how often it should have detected an object, in the OPEN and COVERED
    detections: VecField  # and how often it did
    frames: float  # in which clutter was counted
    clutter: float  # the false detections in those
    mean_score: float  # of its detections of confirmed tracks
    scores: float  # that it rests on
    has_seen_kind: Annotated[Array, ("u1", MAX_KINDS)]  # 1 if so; it may be blind to the others
    reach_m: BoxField  # around where it should see things, and where it has
    cluttered_m: BoxField  # and around its false detections
    place_m: float  # the side of a cell in its map of places
    ghost_s: float  # when it last reported a ghost
    ghost_m: VecField  # and where
    # Its detections' errors: for a track that it has placed alone and for one that others have, ALONG and ACROSS
    scale: MatField  # the factor on the stated variance
    repeated: MatField  # the correlation of an innovation with the one before
    error_samples: VecField  # that those rest on
    # Bias
    bias: Annotated[Array, (float, BIAS_PARAMETERS)]  # in prior deviations
    bias_information: Annotated[Array, (float, BIAS_PARAMETERS)]  # the mean that one detection gives of each
    bias_samples: float  # that those rest on
    # The error of its calibration
    shared_variance_m2: float  # of the part that it shares with the other cameras, on each axis
    has_error_map: bool  # for the part that is its own; without that, the next four fields mean nothing
    error_region: BoxField  # that the map covers, as in `ErrorMap`
    error: Annotated[Array, (float, ERROR_MODES)]  # b, as the other cameras show it, in prior deviations
    error_covariance: Annotated[Array, (float, (ERROR_MODES, ERROR_MODES))]  # P, of that
    gain: Annotated[Array, (float, (ERROR_MODES, 2))]  # scratch space for its update
    # Alignment with the other cameras
    compared_s: float  # the time of its last frame that was compared with theirs
    discord: float  # the recent share of its detections that disagree with theirs
    offset_m: VecField  # the recent mean of its detections minus theirs
    squares_m2: MatField  # and that of those differences' outer products
    neighbour: int  # a camera that it was last compared with
    suspect: bool  # whether it is trusted less for its discord
    outvoted: bool  # whether it has disagreed with two others at once, so that the fault is its own
    frozen: bool  # whether it is suspect while its detections stand still and its neighbour's do not
    suspect_s: float  # for how long, counting only while it could be compared and had a steady offset
    knocked: bool  # whether that has lasted


class Place:
    """What one camera has done in one cell of the floor."""

    looks: Annotated[float, "f4"]  # how often it should have detected an object in the open here
    detections: Annotated[float, "f4"]  # and how often it did
    reports: Annotated[float, "f4"]  # its detections here of confirmed tracks
    cuts: Annotated[float, "f4"]  # and those of them that lay well behind their object
    clutter: Annotated[float, "f4"]  # its false detections
    births: Annotated[float, "f4"]  # and the lasting tracks that began here


class Track:
    id: int
    first_id: int  # the id that it was initiated with, before it took over a dormant track's
    kind: int
    kind_lead: float  # by how many detections that kind is ahead of the others that it was taken for
    # Existence
    confirmed: bool  # whether it has been reported, so that its id is settled
    dormant: bool  # it takes no detections, and is deleted unless a new track recovers it
    odds: float  # of its existence, before the open scan's evidence
    deletion_odds: float  # below which it becomes dormant
    initiator: int  # in the scan of its initiation, the detection that initiated it; else NONE
    initiated_s: float
    detected_s: float  # when a camera last detected it
    coast_s: float  # how long it may go unseen: longer than usual if its cameras are slow
    strong: bool  # whether a scan of it has had two cameras, or a score near its camera's mean
    support_s: float  # how long several cameras have detected it, less how long it was disputed
    measurement_count: int  # slots in use in its row of `measurements`
    # The filter's state, as in `kalman.Gaussian`
    p: VecField
    v: VecField
    A: MatField
    B: MatField
    C: MatField
    q: float  # its acceleration noise, m^2/s^3
    log_adaptation: float  # of the factor by which that exceeds its kind's
    innovation: VecField  # of its last scan, in deviations
    persistent_R: MatField  # the covariance of the error that persists in its detections, m^2
    calibration_R: MatField  # and of that which its cameras' calibrations give it, m^2
    unaligned_R: MatField  # and of the part of that on which they may still disagree, m^2
    # The manoeuvre hypothesis
    manoeuvre_odds: float  # that it has just changed its velocity
    steady_s: float  # its last detection before those odds rose
    manoeuvre_span_s: float  # if the last scan took it to have manoeuvred, within how long; else 0
    # Where it has been
    first_p: VecField  # m, of its first detection
    rest_since_s: float  # since when it has stayed in one place
    rest_p: VecField  # m, that place
    rest_R: MatField  # m^2, the covariance of that
    last_p: VecField  # m, when it was last detected
    last_v: VecField  # m/s, likewise


class Measurement:
    """What one camera last said of one track: the merge of the detections that may be the track's, or their absence.

    It is kept apart from the track's state until the scan closes, so that it can be decided again.
    """

    camera: int
    scan: int  # the number of the scan that it is from
    time_s: float  # of its frame
    detected_s: float  # when this camera last detected the track
    followed_s: float  # and for how long in all
    # Whether the camera could see the track
    visible: float  # as far as its picture and its coverage go
    covered: float  # the share of the object that nearer ones cover
    missed_before: bool  # whether the camera missed the track in its frame before
    detectable: float  # the probability of detection, P_D
    looks: VecField  # in the OPEN and COVERED, since any camera last detected the track
    # What it saw
    probability: float  # that the track made a detection in the frame
    existence_ratio: float  # the likelihood ratio for the track's existence
    stated: Annotated[Any, Detections.dtype]  # the likeliest detection as it came, if it has one
    z: VecField  # m
    R: MatField  # m^2
    nis: float  # the normalised innovation squared
    outlier_weight: float  # the factor on its information, below 1 for an outlier
    information: MatField  # probability * outlier_weight * R^-1, 1/m^2
    information_vector: VecField  # information (z - predicted position), 1/m
    # Of its last detection
    placed_by_others: bool  # as in `Candidate`
    cut: float  # as in `Hypothesis`
    innovation: VecField  # in deviations, ALONG and ACROSS
    innovation_before: VecField  # that of the last one that was learned from
    own_share: VecField  # of those innovations' variances, that is the detection's
    persistent_R: MatField  # these three are its parts of those of `Track`
    calibration_R: MatField
    unaligned_R: MatField
    camera_weight: MatField  # among the track's cameras, 1/m^2


class Detection:
    """One of the open scan's."""

    stated: Annotated[Any, Detections.dtype]  # as it came, with every column of `Detections`
    z: VecField  # m, without the camera's bias
    R: MatField  # m^2, widened if the camera is suspect
    sight: VecField  # the unit vector from its camera to it
    scaled_R: Annotated[
        Array, (float, (2, 2, 2))
    ]  # m^2, for a track that its camera has placed alone, and for any other
    modes: Annotated[Array, (float, (ERROR_MODES, 2))]  # of its camera's error map here, m
    calibration_R: MatField  # the covariance of the error that its camera's calibration gives it, m^2
    unaligned_R: MatField  # and of the part of that which the other cameras have yet to show, m^2
    unaligned_sparseness: float  # how much lower the priors' densities would be, with `unaligned_R` added to R
    cut: float  # the chance that a detection here lies well behind its object
    birth: float  # the density of its being a new object, 1/m^2
    background: float  # and of its being none, 1/m^2
    clutter: float  # that, and of its being a second detection of a track, 1/m^2
    messages: float  # the sum of the tracks' messages to it and of its weight as a new object, 1/m^2
    corroborated: bool  # whether it went to a track that another camera saw too
    initiated: int  # the track that it initiated, or NONE


class Candidate:
    """A track as one frame meets it: with the scan's other frames taken in, and without that frame's own part."""

    track: int  # its row in `tracks`
    slot: int  # that of this camera's measurement of it, or NONE
    witnesses: int  # other cameras that detected it in this scan
    placed_by_others: bool  # whether other cameras have a part in its position, so that calibrations must agree
    hypothesis_count: int  # in use in its row of `hypotheses`
    existence: float
    p: VecField  # m, at the frame's time
    A: MatField  # m^2
    outline: BoxField  # in the picture, as rays
    depth_m: float
    visible: float  # these two, and the last, are as in `Measurement`
    covered: float
    in_view: float  # the usual probability of a detection, there and so covered
    detectable: float


class Hypothesis:
    """That a candidate made one detection."""

    detection: int  # its row in `detections`
    likelihood: float  # of the detection, if so, 1/m^2
    cut: float  # the probability that it then lies well behind the object
    weight: float  # of this against the track's making none, 1/m^2
    track_message: float  # belief propagation's message to the detection, 1/m^2
    detection_message: float  # and from it, m^2
    probability: float  # the association probability, if the track exists


class TrailSample:
    time_s: float  # minus infinity where there is none yet
    p: VecField  # m
    deviation_m: float  # of that, as reported


class Growth:
    """How a reported track's covariance grows: h seconds on, by h linear + h^2 quadratic + h^3 q / 3 I."""

    row: int  # the track's, in `tracks`
    linear: MatField  # m^2/s
    quadratic: MatField  # m^2/s^2
    q: float  # m^2/s^3
    considered_R: MatField  # the part of its covariance that no motion model knows of, m^2


class State(NamedTuple):
    setup: Rows[Setup]  # these three have one record each
    priors: Rows[Priors]
    scan: Rows[Scan]
    kinds: Rows[Kind]
    cameras: Rows[Camera]  # by id
    error_maps: Array  # by camera, as in `ErrorMap.modes_m`
    places: Rows[Rows[Rows[Place]]]  # by camera, row and column
    frame_cameras: Array  # the scan's cameras, in the order of their frames
    detections: Rows[Detection]
    tracks: Rows[Track]
    measurements: Rows[Rows[Measurement]]  # by track and slot
    trails: Rows[Rows[TrailSample]]  # by track, the newest last
    track_grid: Grid
    # Scratch space, which means nothing between calls.
    candidates: Rows[Candidate]
    hypotheses: Rows[Rows[Hypothesis]]  # by candidate
    scratch_grid: Grid
    found: Array  # what a search of a grid gives


class Estimates(NamedTuple):
    """The part of the state that a report reads. Each array that a call passes costs time."""

    setup: Rows[Setup]
    priors: Rows[Priors]
    scan: Rows[Scan]
    kinds: Rows[Kind]
    tracks: Rows[Track]
    measurements: Rows[Rows[Measurement]]
    trails: Rows[Rows[TrailSample]]


def estimates_of(state: State) -> Estimates:
    return Estimates(**{name: getattr(state, name) for name in Estimates._fields})


@kernel
def gaussian(track: Track) -> Gaussian:
    return Gaussian(vec(track.p), vec(track.v), mat(track.A), mat(track.B), mat(track.C))


@kernel
def put_gaussian(track: Track, value: Gaussian) -> None:
    put_vec(track.p, value.p)
    put_vec(track.v, value.v)
    put_mat(track.A, value.A)
    put_mat(track.B, value.B)
    put_mat(track.C, value.C)


@kernel
def is_similar(a: Kind, b: Kind) -> bool:
    """In size, so that a detector may confuse the two kinds."""
    ratios = a.length_m / b.length_m, a.width_m / b.width_m, a.height_m / b.height_m
    return max(ratios) <= SIMILAR_SIZE and min(ratios) >= 1 / SIMILAR_SIZE


@kernel
def is_slow(camera: Camera) -> bool:
    return camera.interval_s > LASTING_S


@kernel
def detection_rows(camera: Camera) -> range:
    """Those of the camera's last frame."""
    return range(camera.first_detection, camera.first_detection + camera.detection_count)
