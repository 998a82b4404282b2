/* A producer is whatever turns a model's inputs into outputs: the engine, the emulator or a
 * file. Running, recording and verifying take any of them. */
#ifndef MR_VERIFY_CASES_PRODUCER_H
#define MR_VERIFY_CASES_PRODUCER_H

#include "engine/runtime/session.h"
#include "verify/model/loaded.h"

typedef struct mr_producer mr_producer;

/* Tensors of the main block that are wanted beside the outputs. */
typedef struct mr_watch {
    const mr_tensor *const *tensors;
    size_t count;
} mr_watch;

/* Every result of the main block that is not a constant, in execution order. */
mr_status mr_watch_layers(mr_watch *out, mr_arena *arena, const mr_graph *graph, mr_error *err);

/* An implementation embeds this as its first member. */
struct mr_producer {
    const char *name; /* in the cases and results views */
    int numerics;     /* the engine's numerics version, if the bits are the engine's; else 0 */
    /* That of the reference which the caller will compare with; else 0. Where the engine has left
     * one right rounding for another that a network amplifies, it then takes the reference's. */
    int reference_numerics;
    bool ignores_inputs;
    const char *path; /* of the file or folder whose arrays it gives; else NULL */
    /* A data set of outputs has this many, and gives the one that the caller has chosen. */
    int64_t sample_count;
    int64_t sample;
    /* State inside the model starts fresh at step 0, and else goes on from the step before. Steps
     * come in order, and only the engine can repeat one. */
    int64_t step;
    /* Appends the outputs by name, and those watched tensors that it can give. MR_INVALID and
     * MR_LIMIT are failures on these inputs alone; any other ends the job. */
    mr_status (*produce)(mr_tensor_map *out, mr_producer *producer, const mr_tensor_map *inputs,
                         mr_watch watch, mr_error *err);
    void (*close)(mr_producer *producer);
};

typedef enum mr_engine_mode {
    MR_ENGINE_VERIFIED,   /* refuses a model with hazards, as MR_UNVERIFIED */
    MR_ENGINE_UNVERIFIED, /* gives every result its own buffer */
    MR_ENGINE_UNCHECKED,  /* does not look for hazards, to which the engine is immune */
    MR_ENGINE_EMULATED    /* shares buffers as the model's target does, hazards included */
} mr_engine_mode;

/* The model and the observer must outlive the producer. `options` may be NULL. */
mr_status mr_producer_open_engine(mr_producer **out, mr_loaded_model *loaded, mr_engine_mode mode,
                                  const mr_session_options *options, const mr_observer *observer,
                                  mr_error *err);

/* The session that a producer last ran, or NULL if it has none. */
const mr_session *mr_producer_session(const mr_producer *producer);

/* Gives the arrays of a tensor file or a data set as they are, whatever the inputs. If `arrays` is
 * not NULL it stands for the file, and must outlive the producer. */
mr_status mr_producer_open_file(mr_producer **out, const char *path, const mr_tensor_map *arrays,
                                const mr_graph *graph, const mr_observer *observer, mr_error *err);

void mr_producer_close(mr_producer *producer);

#endif
