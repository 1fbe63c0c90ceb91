"""GRU and LSTM, with the loop over the steps in compiled code."""

from nntrain.engine.twins.recurrent.twin import RecurrentTwin

__all__ = ["RecurrentTwin"]
