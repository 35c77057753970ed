"""The only definition of the network, in torch. Every engine and export derives from it."""
