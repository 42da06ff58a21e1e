# Apply this once for each Argo CD. It replaces these keys of argocd-cm, and leaves all others alone:
#   serin argocd | kubectl patch configmap argocd-cm -n argocd --type merge --patch-file /dev/stdin
data:
  resource.customizations.health.flagger.app_Canary: |
    local status = obj.status or {}
    local asked = (obj.metadata.annotations or {})["serin.flagger.app/refresh"]
    local is_unanswered = asked and asked ~= "" and asked ~= (status.refresh or {}).token
    if status.observedGeneration ~= obj.metadata.generation or is_unanswered then
      return { status = "Progressing", message = "Serin has not seen the latest change yet." }
    end
    local health = { status = "Progressing", message = status.message }
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" and condition.type == "Ready" then health.status = "Healthy" end
      if condition.status == "True" and condition.type == "Stalled" then health.status = "Degraded" end
    end
    if status.reason == "Undone" and health.status == "Healthy" then health.status = "Degraded" end
    if status.reason == "Paused" or status.reason == "Suspended" then health.status = "Suspended" end
    return health

  # The usual verdicts, except in Serin's hold. A sync ends only once nothing is Progressing, so a
  # rejected template must not be, or it would block its own fix.
  resource.customizations.health.apps_Deployment: |
    local status = obj.status or {}
    local is_held = (obj.metadata.labels or {})["serin.flagger.app/held"] ~= nil
    local function progressing(message) return { status = "Progressing", message = message } end
    if obj.spec.paused and is_held then
      return { status = "Healthy", message = "Serin holds it. Its Canary has the verdict." }
    elseif obj.spec.paused then
      return { status = "Suspended", message = "The Deployment is paused." }
    end
    if (status.observedGeneration or 0) < (obj.metadata.generation or 0) then
      return progressing("Kubernetes has not seen the latest change yet.")
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.reason == "ProgressDeadlineExceeded" then
        return { status = "Degraded", message = condition.message }
      end
    end
    local updated = status.updatedReplicas or 0
    if updated < (obj.spec.replicas or 0) or updated < (status.replicas or 0) then
      return progressing(updated .. " of " .. (status.replicas or 0) .. " pods have the new template.")
    end
    if (status.availableReplicas or 0) < updated then
      return progressing((status.availableReplicas or 0) .. " of " .. updated .. " pods are available.")
    end
    return { status = "Healthy" }

  # The same for a ScaledObject, which Serin pauses while its Deployment has a copy.
  resource.customizations.health.keda.sh_ScaledObject: |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do conditions[condition.type] = condition end
    local function is(type, value) return (conditions[type] or {}).status == value end
    local function verdict(health, type) return { status = health, message = conditions[type].message } end
    local is_serins = false
    for _, entry in ipairs(obj.metadata.managedFields or {}) do is_serins = is_serins or entry.manager == "serin" end
    if is("Ready", "False") then return verdict("Degraded", "Ready") end
    if is("Fallback", "True") then return verdict("Degraded", "Fallback") end
    if not is("Ready", "True") then return { status = "Progressing", message = "KEDA has not reported on it yet." } end
    if is("Paused", "True") and not is_serins then return verdict("Suspended", "Paused") end
    return verdict("Healthy", "Ready")

  # Serin owns a field of yours only while it needs another value than Git has.
  resource.customizations.ignoreDifferences._Service: &serin |
    managedFieldsManagers: [serin]
  resource.customizations.ignoreDifferences.apps_Deployment: *serin
  resource.customizations.ignoreDifferences.networking.istio.io_VirtualService: *serin
  resource.customizations.ignoreDifferences.networking.istio.io_DestinationRule: *serin
  resource.customizations.ignoreDifferences.projectcontour.io_HTTPProxy: *serin
  resource.customizations.ignoreDifferences.traefik.io_TraefikService: *serin
  resource.customizations.ignoreDifferences.gateway.solo.io_RouteTable: *serin
  resource.customizations.ignoreDifferences.split.smi-spec.io_TrafficSplit: *serin
  # The API server also fills in defaults inside these routes' lists, which would keep them OutOfSync.
  resource.customizations.ignoreDifferences.gateway.networking.k8s.io_HTTPRoute: &routes |
    managedFieldsManagers: [serin]
    jqPathExpressions:
      - '.spec.parentRefs[]?.group | select(. == "gateway.networking.k8s.io")'
      - '.spec.parentRefs[]?.kind | select(. == "Gateway")'
      - '.spec.rules[]?.backendRefs[]?.group | select(. == "")'
      - '.spec.rules[]?.backendRefs[]?.kind | select(. == "Service")'
      - '.spec.rules[]?.backendRefs[]?.weight | select(. == 1)'
      - '.spec.rules[]?.matches | select(. == [{"path": {"type": "PathPrefix", "value": "/"}}])'
  resource.customizations.ignoreDifferences.gateway.networking.k8s.io_GRPCRoute: *routes

  # Argo CD formats a given time in its own zone, so the expiry names the offset.
  resource.customizations.actions.flagger.app_Canary: |
    discovery.lua: |
      local status = obj.status or {}
      local is_rolling = status.rollout ~= nil and status.phase ~= "Failed" and status.phase ~= "Succeeded"
      return {
        approve = { disabled = not is_rolling or status.rollout.gate == nil },
        abort = { disabled = not is_rolling },
        retry = { disabled = status.phase ~= "Failed" },
      }
    definitions:
      - name: approve
        action.lua: |
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["serin.flagger.app/command"] = '{"action":"approve","author":"Argo CD"'
            .. ',"serial":' .. ((obj.status.lastCommandSerial or 0) + 1) .. ',"attempt":' .. obj.status.attempt
            .. ',"expires":"' .. require("os").date("%Y-%m-%dT%H:%M:%S%z", require("os").time() + 60) .. '"'
            .. ',"revision":"' .. obj.status.lastAppliedSpec .. '","gate":"' .. obj.status.rollout.gate.id .. '"}'
          return obj
      - name: abort
        action.lua: |
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["serin.flagger.app/command"] = '{"action":"abort","author":"Argo CD"'
            .. ',"serial":' .. ((obj.status.lastCommandSerial or 0) + 1) .. ',"attempt":' .. obj.status.attempt
            .. ',"expires":"' .. require("os").date("%Y-%m-%dT%H:%M:%S%z", require("os").time() + 60) .. '"'
            .. ',"revision":"' .. obj.status.lastAppliedSpec .. '"}'
          return obj
      - name: retry
        action.lua: |
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["serin.flagger.app/command"] = '{"action":"retry","author":"Argo CD"'
            .. ',"serial":' .. ((obj.status.lastCommandSerial or 0) + 1) .. ',"attempt":' .. obj.status.attempt
            .. ',"expires":"' .. require("os").date("%Y-%m-%dT%H:%M:%S%z", require("os").time() + 60) .. '"'
            .. ',"revision":"' .. obj.status.lastAppliedSpec .. '"}'
          return obj
